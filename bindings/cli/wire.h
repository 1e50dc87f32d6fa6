#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

// Protobuf's fields. Unlike protozero's own getters, these check the wire type in every build.
namespace jitney::cli {

inline void expect_wire_type(const protozero::pbf_reader& reader, protozero::pbf_wire_type type) {
  if (reader.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
}

inline std::string_view read_bytes(protozero::pbf_reader& reader) {
  expect_wire_type(reader, protozero::pbf_wire_type::length_delimited);
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

inline int64_t read_integer(protozero::pbf_reader& reader) {
  expect_wire_type(reader, protozero::pbf_wire_type::varint);
  return reader.get_int64();
}

/// A repeated field may be packed or not.
inline void append_integers(protozero::pbf_reader& reader, std::vector<int64_t>& integers) {
  if (reader.wire_type() != protozero::pbf_wire_type::length_delimited) {
    return integers.push_back(read_integer(reader));
  }
  for (const int64_t integer : reader.get_packed_int64()) integers.push_back(integer);
}

}  // namespace jitney::cli
