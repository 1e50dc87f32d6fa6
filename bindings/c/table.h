#pragma once

#include <variant>

#include "handles.h"

namespace jitney::c {

struct Cell {
  const char* column;
  std::variant<int64_t, double, std::string, std::vector<std::string>> content;
  /// For a list of texts, filled in by Table.
  std::vector<const char*> pointers = {};
};

/// Rows that have the same columns.
class Table {
 public:
  Table() = default;
  explicit Table(std::vector<Cell> row) { add(std::move(row)); }
  Table(Table&&) = default;

  void add(std::vector<Cell> row);
  const std::vector<std::vector<Cell>>& rows() const { return rows_; }

 private:
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace jitney::c

struct jitney_table : jitney::c::Handle<jitney::c::Table> {
  static constexpr char name[] = "table";
  explicit jitney_table(decltype(content) held = {}) : Handle(name, std::move(held)) {}
};
