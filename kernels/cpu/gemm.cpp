#include "kernels/cpu/dot.h"
#include "kernels/cpu/families.h"
#include "kernels/cpu/fast_inner_product.h"
#include "kernels/cpu/matrix_tiles.h"
#include "kernels/cpu/outlier_weights.h"
#include "kernels/cpu/quantized_panel.h"
#include "kernels/cpu/range.h"
#include "kernels/ir/expression.h"
#include "kernels/ir/scalar.h"

// The CPU's GEMM kernel: the loops around the micro-kernel. A task covers a block of rows and a group of
// panels. It loops over the blocks of K (KC), the panels (NR) and the row tiles (MR), and runs the epilogue
// on each tile after the last block.

namespace jitney::kernels {
namespace {

constexpr int integers_per_run = 3;

/// Whether a task makes its own f32 panels.
bool fills_panels(const GemmSpec& spec) {
  return spec.has<right::Unpacked>() || spec.has<right::Widened>() || spec.has<right::Dequantized>();
}

std::optional<int32_t> outliers_of(const GemmSpec& spec) {
  return spec.has<right::Packed>() ? std::get<right::Packed>(spec.form).outliers : std::nullopt;
}

bool scales_own_rows(const GemmSpec& spec) { return spec.fast && !spec.fast->scaled_rows; }

/// Scratch memory holds, in order: the RangeFinder's vectors, each row's loop counters, the rows' order in a
/// fast inner product and their scaled copies, a packed panel of the right operand or a copy of the left rows
/// (for AMX, outliers or quantization), and the accumulators.
template <class Get>
auto scratch_layout(const GemmSpec& spec, const Machine& target, Get get) {
  const auto counters = static_cast<int64_t>(spec.row_extents.size() > 1 ? spec.row_extents.size() : 0);
  const auto order = get(spec.rows_per_task) * (8 * counters) + RangeFinder::scratch_bytes;
  const auto scaled = round_up(order + get(spec.rows_per_task) * (spec.fast ? 8 : 0), cache_line);
  const auto panel = scales_own_rows(spec) ? scaled + RowScaler::scratch_bytes(get(spec.rows_per_task),
                                                                               get(spec.fast->row_bytes))
                                           : scaled;
  const int64_t panel_row = fills_panels(spec) ? spec.tile.vectors * target.vector_bytes : 0;
  struct {
    decltype(get(Int{})) order, scaled, panel, sums;
  } layout{order, scaled, panel,
           panel + round_up(get(spec.runs.block_depth), int64_t{target.lanes()}) * panel_row};
  if (uses_matrix_tiles(spec.dot()))
    layout.sums = panel + MatrixTiles::scratch_bytes(get(spec.rows_per_task), get(spec.depth));
  if (spec.has<right::IntegerBlocks>())
    layout.sums = panel + round_up(get(spec.rows_per_task) *
                                       QuantizedRows::row_bytes(*spec.quantization(), get(spec.depth)),
                                   cache_line);
  if (outliers_of(spec)) {
    layout.sums = panel + OutlierWeights::scratch_bytes(target.lanes(), panel_width(target, i32, spec.tile),
                                                        get(spec.rows_per_task), get(spec.depth));
  }
  return layout;
}

/// The rows of accumulators that a panel keeps between blocks of K. A fast inner product has two kinds of
/// rows, and so may have one more partial tile.
template <class Get>
auto rows_of_sums(const GemmSpec& spec, Get get) {
  return get(spec.rows_per_task) + (spec.fast ? spec.tile.rows : 0);
}

class GemmWriter {
 public:
  GemmWriter(Builder& b, const GemmSpec& spec)
      : b_(b),
        spec_(spec),
        width_(panel_width(b.target(), spec.dtype, spec.tile)),
        row_bytes_(width_ * size_of(spec.dtype)),
        packed_row_bytes_(spec.quantization() ? width_ * spec.quantization()->bits / 8
                                              : width_ * size_of(spec.right.dtype)),
        row_extents_(integers_of(b, spec.row_extents)),
        columns_(b.integer(spec.columns)),
        runs_(b.integer(spec.runs.count)),
        runs_per_block_(b.integer(spec.runs.per_block)),
        range_(b, spec.range, b.scratch()) {}

  void write() {
    Reg rows = b_.index(1);
    for (Reg extent : row_extents_) rows = rows * extent;
    const Reg rows_per_task = b_.integer(spec_.rows_per_task);
    const Reg panels_per_task = b_.integer(spec_.panels_per_task);
    const Reg panels = ceil_div(columns_, width_);
    const Reg row_blocks = ceil_div(rows, rows_per_task);
    const Reg panel_groups = ceil_div(panels, panels_per_task);
    const Reg by_rows = b_.integer(spec_.rows_outermost) > 0;
    Regs task_grid = integers_of(b_, spec_.batch_extents);
    task_grid.push_back(select(by_rows, row_blocks, panel_groups));
    task_grid.push_back(select(by_rows, panel_groups, row_blocks));

    if (uses_matrix_tiles(spec_.dot()))
      matrix_tiles_.emplace(b_, spec_.dot(), scratch_panel(), b_.integer(spec_.depth));
    if (const auto* blocks = std::get_if<right::IntegerBlocks>(&spec_.form))
      quantized_rows_.emplace(b_, *blocks, scratch_panel(), b_.integer(spec_.depth));
    if (const auto list = outliers_of(spec_)) {
      outliers_.emplace(b_, spec_.dot(), spec_.tile, b_.buffer(*list), scratch_panel(), rows_per_task,
                        b_.integer(spec_.depth));
    }
    if (spec_.fast) {
      const auto layout = scratch_layout(spec_, b_.target(), AtLaunch{b_});
      const Reg depth = b_.integer(spec_.depth);
      const RowScaler scaler(b_, *spec_.fast, depth, b_.offset(b_.scratch(), layout.scaled), rows_per_task);
      fast_.emplace(b_, *spec_.fast, scaler, depth, b_.offset(b_.scratch(), layout.order));
    }
    b_.loop(b_.first_task(), b_.end_task(), 1, [&](Reg task) {
      batch_ = unravel(task, task_grid);
      const Reg outer = batch_[batch_.size() - 2];
      const Reg inner = batch_.back();
      batch_.resize(batch_.size() - 2);
      first_row_ = select(by_rows, outer, inner) * rows_per_task;
      row_count_ = at_most(rows - first_row_, rows_per_task);
      const Reg has_rows =
          spec_.live_rows ? take_live_rows(select(by_rows, outer, inner), row_blocks) : Reg();
      first_panel_ = select(by_rows, inner, outer) * panels_per_task;
      end_panel_ = at_most(first_panel_ + panels_per_task, panels);
      if (const auto& prefetch = spec_.prefetch) {
        const Reg panel = select(by_rows | equal(inner + 1, row_blocks), end_panel_, first_panel_);
        const Reg share = task / b_.integer(prefetch->tasks_per_share);
        const Reg following =
            b_.offset(b_.buffer(prefetch->buffer), share * b_.integer({0, prefetch->share_bytes_slot}));
        next_task_panel_ = select(equal((share + 1) * b_.integer(prefetch->tasks_per_share), task + 1),
                                  following, packed_panel(select(panel < panels, panel, 0), b_.index(0)));
      }
      // A task with the same rows as the previous one reuses their copies.
      const auto for_new_rows = [&](const std::function<void()>& copy) {
        const Reg has_new_rows = select(by_rows, equal(inner, 0), (row_blocks > 1) | equal(outer, 0));
        b_.when(equal(task, b_.first_task()) | has_new_rows, copy);
      };
      const auto multiply = [&] {
        range_.begin_task();
        if (scales_own_rows(spec_)) for_new_rows([&] { scale_rows(); });
        if (fast_)
          fast_->sort_rows(row_count_,
                           [&](Reg row) { return scales_own_rows(spec_) ? row : unsorted_number(row); });
        list_rows();
        if (matrix_tiles_ || quantized_rows_ || outliers_) for_new_rows([&] { copy_rows(); });
        b_.loop(0, runs_, runs_per_block_, [&](Reg first_run) {
          b_.loop(first_panel_, end_panel_, 1, [&](Reg panel) { write_block(first_run, panel); });
        });
        range_.end_task(task);
      };
      has_rows ? b_.when(has_rows, multiply) : multiply();
    });
    if (matrix_tiles_) matrix_tiles_->release();
  }

 private:
  size_t column_loop() const { return batch_.size() + row_extents_.size(); }

  /// The live rows fill fewer blocks than were planned. Those are spread evenly over the tasks, and the tasks
  /// between them get no rows. Returns whether this one has any.
  Reg take_live_rows(Reg planned_block, Reg planned_blocks) {
    const Reg count = b_.read({}, b_.buffer(spec_.live_rows->buffer));
    const Reg needed = ceil_div(at_least(count, 1), b_.integer(spec_.rows_per_task));
    const Reg blocks = at_most(round_up(needed, b_.integer(spec_.live_rows->block_multiple)), planned_blocks);
    const Reg tiles = ceil_div(count, spec_.tile.rows);
    const auto start_of = [&](Reg planned) {
      return planned * blocks / planned_blocks * tiles / blocks * spec_.tile.rows;
    };
    first_row_ = start_of(planned_block);
    const Reg taken = at_most(start_of(planned_block + 1), count) - first_row_;
    row_count_ = at_least(taken, 1);  // divisions by it are hoisted out of the branch
    return taken > 0;
  }

  /// The number of one of this task's rows.
  Reg row_number(Reg row) {
    if (!fast_) return unsorted_number(row);
    return scales_own_rows(spec_) ? unsorted_number(fast_->slot_at(row)) : fast_->slot_at(row);
  }

  Reg unsorted_number(Reg row) {
    if (!spec_.live_rows) return first_row_ + row;
    return b_.load({}, b_.offset(b_.offset(b_.buffer(spec_.live_rows->buffer), first_row_ * 8), row * 8 + 8));
  }

  Reg listed_counter(Reg row, size_t loop) {
    const Reg entry = b_.offset(b_.offset(b_.scratch(), RangeFinder::scratch_bytes),
                                row * static_cast<int64_t>(8 * row_extents_.size()));
    return b_.offset(entry, static_cast<int64_t>(8 * loop));
  }

  /// Rows that span several loops, such as the pixels of a convolution, get their loop counters computed once
  /// per task.
  void list_rows() {
    if (row_extents_.size() <= 1) return;
    const auto list = [&](Reg row, const Regs& counters) {
      for (size_t loop = 0; loop < counters.size(); ++loop)
        b_.store(listed_counter(row, loop), counters[loop]);
    };
    if (spec_.live_rows || fast_)
      return b_.loop(0, row_count_, 1, [&](Reg row) { list(row, unravel(row_number(row), row_extents_)); });
    b_.loop(0, row_count_, 1, unravel(first_row_, row_extents_), [&](Reg row, const Regs& counters) {
      list(row, counters);
      return next_index(counters, row_extents_);
    });
  }

  /// The batch and row counters for a row of this task.
  Regs counters_of(Reg row) {
    Regs counters = batch_;
    for (size_t loop = 0; loop < row_extents_.size(); ++loop) {
      counters.push_back(row_extents_.size() == 1 ? row_number(row) : b_.load({}, listed_counter(row, loop)));
    }
    return counters;
  }

  Reg run_field(Reg run, int field) {
    if (spec_.runs.are_regular) {
      const auto listed = [&](int place) {
        return b_.read({}, b_.integer_place(b_.integer(spec_.runs.first) + place));
      };
      return field < 2 ? run * listed(field) : at_most(listed(2) - run * listed(1), listed(1));
    }
    return b_.read({}, b_.integer_place(b_.integer(spec_.runs.first) + run * integers_per_run + field));
  }

  /// Its first row is counted from `first_depth`.
  Run run_at(Reg run, const Arg& first_depth) {
    return {run_field(run, 0) * size_of(spec_.left.dtype), run_field(run, 1) - first_depth,
            run_field(run, 2)};
  }

  Reg listed_steps(const Arg& first_depth) {
    if (!spec_.runs.lists_steps) return {};
    return b_.integer_place(b_.integer(spec_.runs.first) + runs_ * integers_per_run + first_depth);
  }

  Reg left_row(Reg row) { return address_of(b_, spec_.left, counters_of(row)); }

  void scale_rows() {
    b_.loop(0, row_count_, 1, [&](Reg row) {
      Regs counters = batch_;
      for (const Reg counter : unravel(unsorted_number(row), row_extents_)) counters.push_back(counter);
      fast_->rows().scale(row, address_of(b_, spec_.left, counters));
    });
  }

  void copy_rows() {
    if (outliers_) {
      return outliers_->transpose_rows({row_count_, [&](Reg row) { return left_row(row); }, runs_,
                                        [&](Reg run) { return run_at(run, 0); }, listed_steps(0)});
    }
    b_.loop(0, row_count_, 1, [&](Reg row) {
      if (quantized_rows_) return quantized_rows_->round_row(row, left_row(row));
      matrix_tiles_->copy_row(row, left_row(row), runs_, [&](Reg run) { return run_at(run, 0); });
    });
  }

  Reg scratch_panel() {
    return b_.offset(b_.scratch(), scratch_layout(spec_, b_.target(), AtLaunch{b_}).panel);
  }

  Reg packed_panel(Reg panel, Reg depth) {
    const Reg rows_before = panel * b_.integer(spec_.depth) + depth;
    return b_.offset(address_of(b_, spec_.right, batch_), rows_before * packed_row_bytes_);
  }

  QuantizedPanel quantized_panel(Reg panel) {
    return {b_,    *spec_.quantization(),  spec_.tile, packed_panel(panel, b_.index(0)),
            panel, b_.integer(spec_.depth)};
  }

  Reg widen_panel(Reg panel, Reg first_depth, Reg depth) {
    if (spec_.has<right::Dequantized>()) {
      quantized_panel(panel).decode_into(scratch_panel(), first_depth, depth);
      return scratch_panel();
    }
    const Type halves{spec_.right.dtype, b_.target().lanes()};
    b_.loop(0, depth, 1, [&](Reg k) {
      for (int vector = 0; vector < spec_.tile.vectors; ++vector) {
        const Reg from = b_.offset(packed_panel(panel, first_depth), k * packed_row_bytes_);
        b_.store(b_.offset(b_.offset(scratch_panel(), k * row_bytes_), vector * 4 * halves.lanes),
                 cast(b_.load(halves, b_.offset(from, vector * 2 * halves.lanes)), f32));
      }
    });
    return scratch_panel();
  }

  Reg pack_right(Reg panel, Reg first_depth, Reg depth) {
    Regs counters = batch_;
    counters.resize(column_loop());
    counters.insert(counters.end(), {panel * width_, first_depth});
    pack_panel(b_,
               {.dtype = spec_.right.dtype,
                .start = address_of(b_, spec_.right, counters),
                .depth_step = spec_.right.steps.back(),
                .column_step = spec_.right.steps[column_loop()],
                .depth = depth,
                .columns = columns_ - panel * width_},
               spec_.dtype, spec_.tile, scratch_panel());
    return scratch_panel();
  }

  /// Multiplies all the task's rows by one panel, over one block of K.
  void write_block(Reg first_run, Reg panel) {
    const Reg end_run = at_most(first_run + runs_per_block_, runs_);
    const Reg is_last = equal(end_run, runs_);
    const Reg first_depth = run_field(first_run, 1);
    const Reg end_depth = run_field(end_run - 1, 1) + run_field(end_run - 1, 2);
    const Reg depth = end_depth - first_depth;
    MicroKernel product{.dtype = spec_.dtype,
                        .dot = spec_.dot(),
                        .tile = spec_.tile,
                        .left_step_bytes = b_.integer(spec_.left.steps.back()) * size_of(spec_.left.dtype),
                        .panel = spec_.has<right::Unpacked>() ? pack_right(panel, first_depth, depth)
                                 : fills_panels(spec_)        ? widen_panel(panel, first_depth, depth)
                                                              : packed_panel(panel, first_depth),
                        .panel_dtype = fills_panels(spec_) ? spec_.dtype : spec_.right.dtype,
                        .first_run = first_run,
                        .end_run = end_run,
                        .run = [&](Reg run) { return run_at(run, first_depth); },
                        .whole_runs = spec_.runs.are_whole,
                        .sums_row_bytes = b_.index(row_bytes_),
                        .resume = first_run > 0};
    product.listed_steps = listed_steps(first_depth);
    if (outliers_) {
      // The batch's steps through packed weights are whole matrices.
      Reg before = b_.index(0);
      for (size_t loop = 0; loop < batch_.size(); ++loop)
        before = before + batch_[loop] * b_.integer(spec_.right.steps[loop]);
      outliers_->multiply(before / (b_.integer(spec_.depth) * width_) + panel, row_count_, is_last);
    }

    // With a single block of K, all tiles share one buffer for their accumulators, which stays in L1.
    const Reg sums_row_bytes = select(runs_ > runs_per_block_, row_bytes_, 0);
    const Reg sums = b_.offset(b_.offset(b_.scratch(), scratch_layout(spec_, b_.target(), AtLaunch{b_}).sums),
                               (panel - first_panel_) * rows_of_sums(spec_, AtLaunch{b_}) * sums_row_bytes);
    const Reg fast_rows = fast_ ? fast_->fast_rows(panel * width_) : b_.index(0);
    const Reg fast_tiles = fast_ ? ceil_div(fast_rows, spec_.tile.rows) : b_.index(0);
    const Reg tiles = fast_tiles + ceil_div(row_count_ - fast_rows, spec_.tile.rows);
    b_.loop(0, tiles, 1, [&](Reg tile) {
      const Reg is_fast = fast_ ? tile < fast_tiles : Reg();
      Reg row = fast_rows + (tile - fast_tiles) * spec_.tile.rows;
      if (fast_) row = select(is_fast, tile * spec_.tile.rows, row);
      product.rows = (fast_ ? select(is_fast, fast_rows, row_count_) : row_count_) - row;
      product.left_row = [&](Reg within) { return left_row(row + within); };
      product.sums = b_.offset(sums, tile * spec_.tile.rows * sums_row_bytes);
      Reg next;
      if (spec_.prefetch) {
        next = select(panel + 1 < end_panel_, packed_panel(panel + 1, first_depth),
                      select(is_last, next_task_panel_, packed_panel(first_panel_, end_depth)));
      }
      if (spec_.dot() && spec_.tile.rows > 1)
        b_.when(is_last, [&] { prefetch_epilogue(row, at_most(product.rows, spec_.tile.rows), panel); });
      if (matrix_tiles_) {
        product.prefetch = next;
        matrix_tiles_->multiply(product, row, tiles);
      } else if (quantized_rows_) {
        quantized_panel(panel).multiply_rows(*quantized_rows_, row, product.rows, spec_.tile.rows,
                                             product.sums);
      } else if (spec_.has<right::Gemv>()) {
        quantized_panel(panel).multiply_row(left_row(row), product.left_step_bytes, product.sums);
      } else {
        if (next) prefetch_next_panel(product, next, packed_row_bytes_, depth, tile, tiles);
        fast_ ? multiply_either_way(product, is_fast, row) : multiply_tile(b_, product);
      }
      b_.when(is_last, [&] {
        write_epilogue(row, at_most(product.rows, spec_.tile.rows), panel, product.sums, is_fast);
      });
    });
  }

  void multiply_either_way(const MicroKernel& plain, Reg is_fast, Reg first_row) {
    MicroKernel fast = plain;
    fast.is_fast = true;
    fast.whole_runs = spec_.fast->has_whole_periods;
    fast.left_row = [&](Reg within) { return fast_->rows().elements(fast_->slot_at(first_row + within)); };
    const auto multiplying = [&](const MicroKernel& product) {
      return [&] {
        multiply_tile(b_, product);
        return Regs{};
      };
    };
    b_.branch(is_fast, multiplying(fast), multiplying(plain));
  }

  /// A tile reads a few lines of each row, which the hardware does not foresee. Beside narrow operands, which
  /// multiply several times as fast as f32, waiting for those lines would show.
  void prefetch_epilogue(Reg first_row, Reg rows, Reg panel) {
    b_.loop(0, rows, 1, [&](Reg row) {
      Regs counters = counters_of(first_row + row);
      counters.push_back(panel * width_);
      const auto fetch = [&](const Access& access) {
        if (!access.steps[column_loop()].is(1) || access.steps[column_loop() - 1].is(0)) return;
        for (int64_t bytes = 0; bytes < width_ * size_of(access.dtype); bytes += cache_line)
          b_.prefetch(b_.offset(address_of(b_, access, counters), bytes), 1);
      };
      for (const Term& term : spec_.epilogue.terms) {
        if (term.kind == TermKind::load && term.args[0] < 0) fetch(term.access);
      }
      fetch(spec_.result);
    });
  }

  void write_epilogue(Reg first_row, Reg rows, Reg panel, Reg sums, Reg is_fast) {
    range_.merge(b_.loop(0, rows, 1, range_.start(), [&](Reg row, Regs range) {
      PanelRow finished{.dtype = spec_.dtype,
                        .tile = spec_.tile,
                        .first_column = panel * width_,
                        .columns = spec_.whole_panels ? Reg() : columns_,
                        .sums = b_.offset(sums, row * row_bytes_),
                        .on_store = [&](Reg value, Reg mask) { range_.add(range, value, mask); }};
      if (fast_) {
        finished.correct = [&, slot = fast_->slot_at(first_row + row)](Reg sum, int column) {
          return fast_->corrected(sum, is_fast, slot, panel * width_ + column);
        };
      } else if (outliers_) {
        finished.correct = [&](Reg sum, int column) {
          return sum + outliers_->sums_at(first_row + row, column);
        };
      }
      finish_panel_row(b_, spec_.epilogue, spec_.result, counters_of(first_row + row), finished);
      return range;
    }));
  }

  Builder& b_;
  const GemmSpec& spec_;
  int64_t width_;
  int64_t row_bytes_;
  int64_t packed_row_bytes_;
  Regs row_extents_;
  Reg columns_;
  Reg runs_;
  Reg runs_per_block_;
  RangeFinder range_;
  std::optional<MatrixTiles> matrix_tiles_;
  std::optional<QuantizedRows> quantized_rows_;
  std::optional<FastOperands> fast_;
  std::optional<OutlierWeights> outliers_;

  // The task in hand.
  Regs batch_;
  Reg first_row_;
  Reg row_count_;
  Reg first_panel_;
  Reg end_panel_;
  Reg next_task_panel_;
};

}  // namespace

void write_kernel(Builder& b, const GemmSpec& spec) { GemmWriter(b, spec).write(); }

Size scratch_of(const GemmSpec& spec, const CpuTarget& target, AtPlanning get) {
  const Size is_blocked = is_less(get(spec.runs.per_block), get(spec.runs.count));
  const Size rows = choose(is_blocked, rows_of_sums(spec, get) * get(spec.panels_per_task), spec.tile.rows);
  return scratch_layout(spec, target, get).sums + rows * spec.tile.vectors * target.vector_bytes;
}

}  // namespace jitney::kernels
