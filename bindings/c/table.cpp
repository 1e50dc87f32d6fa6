#include "table.h"

using namespace jitney::c;

void Table::add(std::vector<Cell> row) {
  for (Cell& cell : rows_.emplace_back(std::move(row))) {
    if (const auto* texts = std::get_if<std::vector<std::string>>(&cell.content)) {
      for (const std::string& text : *texts) cell.pointers.push_back(text.c_str());
    }
  }
}

namespace {

const std::vector<Cell>& row_of(const jitney_table* table, size_t row) {
  const auto& rows = open(table).rows();
  return rows[checked_index(row, rows.size(), "row")];
}

jitney_cell describe(const Cell& cell) {
  jitney_cell result{.column = cell.column, .kind = static_cast<int32_t>(cell.content.index())};
  if (const auto* integer = std::get_if<int64_t>(&cell.content)) {
    result.integer = *integer;
    result.real = static_cast<double>(*integer);
  } else if (const auto* real = std::get_if<double>(&cell.content)) {
    result.real = *real;
  } else if (const auto* text = std::get_if<std::string>(&cell.content)) {
    result.text = text->c_str();
    result.size = text->size();
  } else {
    result.texts = cell.pointers.data();
    result.size = cell.pointers.size();
  }
  return result;
}

}  // namespace

jitney_status jitney_table_size(const jitney_table* table, size_t* rows, size_t* columns) {
  return guarded([&] {
    const auto& all = open(table).rows();
    if (rows) *rows = all.size();
    if (columns) *columns = all.empty() ? 0 : all[0].size();
  });
}

jitney_status jitney_table_get(const jitney_table* table, size_t row, size_t column, jitney_cell* cell) {
  return guarded([&] {
    const std::vector<Cell>& cells = row_of(table, row);
    required(cell, "cell") = describe(cells[checked_index(column, cells.size(), "column")]);
  });
}

jitney_status jitney_table_find(const jitney_table* table, size_t row, const char* column,
                                jitney_cell* cell) {
  return guarded([&] {
    const std::vector<Cell>& cells = row_of(table, row);
    std::vector<const char*> columns;
    for (const Cell& each : cells) columns.push_back(each.column);
    required(cell, "cell") = describe(cells[choose(text_of(column, "column"), columns, "column")]);
  });
}
