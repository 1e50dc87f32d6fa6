#pragma once

#include <functional>

#include "kernels/cpu/fast_inner_product_spec.h"
#include "kernels/ir/builder.h"

// What the GEMM kernel needs for a fast inner product, besides the micro-kernel.
namespace jitney::kernels {

/// The scaled copy of a left operand, with a slot for each row.
class RowScaler {
 public:
  static constexpr int64_t summary_bytes = 8;

  /// `scratch` holds the slots of `rows` rows, unless the spec has buffers for them.
  RowScaler(Builder& b, const FastInnerProduct& spec, Reg depth, Reg scratch = {}, Reg rows = {});

  template <class Integer>
  static Integer scratch_bytes(Integer rows, Integer row_bytes) {
    return rows * row_bytes + round_up(rows * summary_bytes, cache_line);
  }

  /// Tests the row at this address, and fills its slot.
  void scale(Reg slot, Reg row) const;
  Reg elements(Reg slot) const;
  /// 0 if the row does not qualify.
  Reg inverse_scale(Reg slot) const;
  Reg correction(Reg slot) const;

 private:
  Reg summary(Reg slot) const { return b_.offset(summaries_, slot * summary_bytes); }
  Reg summary_field(Reg slot, int field) const;

  Builder& b_;
  const FastInnerProduct& spec_;
  Reg depth_;
  Reg elements_;
  Reg summaries_;
};

class FastOperands {
 public:
  /// `order` is scratch memory for an i64 for each row of a task.
  FastOperands(Builder& b, const FastInnerProduct& spec, const RowScaler& rows, Reg depth, Reg order)
      : b_(b), spec_(spec), rows_(rows), depth_(depth), order_(order) {}

  const RowScaler& rows() const { return rows_; }
  /// Lists the slots of a task's rows, those that qualify first, so that no tile has both kinds and a row's
  /// bits do not depend on its neighbours.
  void sort_rows(Reg count, const std::function<Reg(Reg row)>& slot_of);
  Reg slot_at(Reg position) const;
  /// How many of the sorted rows take the fast way through the panel that starts at this column.
  Reg fast_rows(Reg first_column) const;
  /// Turns a vector of accumulators into the products themselves, if `is_fast`.
  Reg corrected(Reg sums, Reg is_fast, Reg slot, Reg column) const;

 private:
  Reg column_corrections(Reg column, int lanes) const;

  Builder& b_;
  const FastInnerProduct& spec_;
  RowScaler rows_;
  Reg depth_;
  Reg order_;
  Reg qualified_;
};

}  // namespace jitney::kernels
