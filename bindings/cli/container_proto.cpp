// ONNX's SequenceProto, OptionalProto and MapProto.

#include <protozero/pbf_writer.hpp>

#include "jitney/testing.h"
#include "refuse.h"
#include "tensor_file.h"
#include "wire.h"

namespace jitney::cli {
namespace {

using protozero::pbf_reader;

/// The fields of a sequence, which an optional has too.
enum ListField : uint8_t {
  list_name = 1,
  item_kind,
  tensor_item,
  sparse_item,
  sequence_item,
  map_item,
  optional_item
};
enum MapField : uint8_t { map_name = 1, key_type, integer_keys, string_keys, map_values };

/// The value of `item_kind` that announces a field.
constexpr int32_t kind_of(ListField field) { return field - item_kind; }

/// Deeper than any real type, and shallow enough for the stack.
constexpr int most_levels = 16;

struct List {
  std::string name;
  std::vector<Tensor> items;
};

List decode_list(std::string_view bytes, const TensorInfo& declared, int level);

Tensor as_optional(const List& list) {
  if (list.items.size() > 1) refuse("an optional holds {} values", list.items.size());
  return list.items.empty() ? Tensor::none() : list.items[0];
}

Tensor join_scalars(const std::vector<Tensor>& scalars, DType if_empty) {
  const TensorType type{scalars.empty() ? if_empty : scalars[0].dtype(), {std::ssize(scalars)}};
  std::vector<std::string> texts;
  std::string bytes;
  for (const Tensor& scalar : scalars) {
    if (scalar.dtype() != type.dtype || is_container(type.dtype) || scalar.elements() != 1) {
      refuse("a map's values must be scalars of one type, but one is {}", to_string(scalar.type()));
    }
    if (type.dtype == DType::string) {
      texts.emplace_back(scalar.string_at(0));
    } else {
      bytes += bytes_of(scalar);
    }
  }
  return type.dtype == DType::string ? Tensor::of_strings(texts, type.shape) : tensor_from_bytes(type, bytes);
}

NamedTensor decode_map(std::string_view bytes, const TensorInfo& declared, int level) {
  std::string name;
  DType key_dtype = declared.key_dtype.value_or(i64);
  std::vector<int64_t> integers;
  std::vector<std::string> texts;
  List values;
  for (pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    switch (reader.tag()) {
      case map_name: name = read_bytes(reader); break;
      case key_type: key_dtype = dtype_from_onnx(read_integer(reader)); break;
      case integer_keys: append_integers(reader, integers); break;
      case string_keys: texts.emplace_back(read_bytes(reader)); break;
      case map_values: values = decode_list(read_bytes(reader), declared, level + 1); break;
      default: reader.skip();
    }
  }
  if (key_dtype != DType::string && !is_integer(key_dtype)) {
    refuse("a map's keys must be integers or strings, but are {}", to_string(key_dtype));
  }
  const Tensor keys = key_dtype == DType::string ? Tensor::of_strings(texts, {std::ssize(texts)})
                                                 : tensor_from_bytes({key_dtype, {std::ssize(integers)}},
                                                                     low_bytes(integers, key_dtype));
  return {name, Tensor::map(keys, join_scalars(values.items, declared.item_dtype.value_or(f32)))};
}

List decode_list(std::string_view bytes, const TensorInfo& declared, int level) {
  if (level > most_levels) refuse("containers are nested more than {} deep", most_levels);
  List list;
  for (pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    const auto inner = [&] { return decode_list(read_bytes(reader), declared, level + 1); };
    switch (reader.tag()) {
      case list_name: list.name = read_bytes(reader); break;
      case item_kind: read_integer(reader); break;
      case tensor_item: list.items.push_back(decode_tensor_proto(read_bytes(reader)).value); break;
      case sparse_item: throw Error(ErrorCode::unsupported, "sparse tensors are not supported as inputs");
      case sequence_item: list.items.push_back(Tensor::sequence(inner().items)); break;
      case map_item: list.items.push_back(decode_map(read_bytes(reader), declared, level + 1).value); break;
      case optional_item: list.items.push_back(as_optional(inner())); break;
      // Skipping would take a TensorProto for an empty container.
      default: throw protozero::invalid_tag_exception();
    }
  }
  return list;
}

std::string encode_plain(const NamedTensor& value);

std::string encode_list(const std::string& name, std::span<const Tensor> items) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_string(list_name, name);
  const DType first = items.empty() ? f32 : items[0].dtype();
  const ListField field = first == DType::sequence ? sequence_item
                          : first == DType::map    ? map_item
                                                   : tensor_item;
  writer.add_int32(item_kind, kind_of(field));
  for (const Tensor& item : items) writer.add_message(field, encode_plain(item));
  return bytes;
}

std::string encode_map(const std::string& name, const Tensor& keys, const Tensor& values) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_string(map_name, name);
  writer.add_int32(key_type, dtype_to_onnx(keys.dtype()));
  std::vector<Tensor> scalars;
  for (int64_t at = 0; at < keys.elements(); ++at) {
    if (keys.dtype() == DType::string) {
      writer.add_string(string_keys, std::string(keys.string_at(at)));
    } else {
      writer.add_int64(integer_keys, static_cast<int64_t>(testing::number_at(keys, at)));
    }
    scalars.push_back(Tensor::view(values.dtype(), &bytes_of(values)[at * size_of(values.dtype())], {}));
  }
  writer.add_message(map_values, encode_list("", scalars));
  return bytes;
}

std::string encode_plain(const NamedTensor& value) {
  const std::span<const Tensor> items = value.value.items();
  switch (value.value.dtype()) {
    case DType::none:
    case DType::sequence: return encode_list(value.name, items);
    case DType::map: return encode_map(value.name, items[0], items[1]);
    default: return encode_tensor_proto(value);
  }
}

}  // namespace

NamedTensor decode_proto(std::string_view bytes, const TensorInfo& declared) {
  const bool is_map = !declared.is_optional && declared.dtype == DType::map;
  if (!declared.is_optional && !is_container(declared.dtype.value_or(f32))) return decode_tensor_proto(bytes);
  try {
    if (is_map) return decode_map(bytes, declared, 0);
    const List list = decode_list(bytes, declared, 0);
    return {list.name, declared.is_optional ? as_optional(list) : Tensor::sequence(list.items)};
  } catch (const protozero::exception&) {
    refuse("this is not the whole {} that \"{}\" needs",
           is_map                 ? "MapProto"
           : declared.is_optional ? "OptionalProto"
                                  : "SequenceProto",
           declared.name);
  }
}

std::string encode_proto(const NamedTensor& value, bool is_optional) {
  if (!is_optional || value.value.dtype() == DType::none) return encode_plain(value);
  return encode_list(value.name, {&value.value, 1});
}

}  // namespace jitney::cli
