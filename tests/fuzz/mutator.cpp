// Models, tensors and plans are Protocol Buffers, in which a number cannot grow unless the lengths of all the
// messages around it do. Half of the mutations keep those right.
#include <algorithm>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <string>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace {

using protozero::pbf_wire_type;

struct Field {
  uint32_t tag;
  pbf_wire_type type;
  /// With the tag, and without it and any length.
  std::string_view whole;
  std::string_view contents;
};

/// Empty if it is no message.
std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
      Field field{reader.tag(), reader.wire_type()};
      if (field.type == pbf_wire_type::length_delimited) {
        const protozero::data_view view = reader.get_view();
        field.contents = {view.data(), view.size()};
      } else {
        reader.skip();
      }
      field.whole = {start, reader.data().data()};
      fields.push_back(field);
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

int64_t awkward_number(std::minstd_rand& random) {
  if (random() % 2 == 0) return static_cast<int64_t>(random() % 12) - 3;
  const uint64_t near_a_power = (uint64_t{1} << random() % 64) + random() % 3 - 1;
  return static_cast<int64_t>(random() % 4 == 0 ? -near_a_power : near_a_power);
}

std::string changed_field(const Field& field, std::minstd_rand& random);

std::string changed_message(std::string_view message, std::minstd_rand& random) {
  const std::vector<Field> fields = fields_of(message);
  if (fields.empty()) {
    // Perhaps the elements of a tensor of sizes.
    std::string bytes(message);
    const int64_t number = awkward_number(random);
    if (const size_t count = bytes.size() / sizeof number; count > 0 && bytes.size() % sizeof number == 0)
      std::memcpy(&bytes[random() % count * sizeof number], &number, sizeof number);
    return bytes;
  }
  const Field& field = fields[random() % fields.size()];
  const size_t start = field.whole.data() - message.data();
  return std::string(message).replace(start, field.whole.size(), changed_field(field, random));
}

std::string changed_field(const Field& field, std::minstd_rand& random) {
  if (const auto choice = random() % 24; choice < 2)
    return choice == 0 ? std::string() : std::string(field.whole).append(field.whole);
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  if (field.type == pbf_wire_type::length_delimited) {
    writer.add_bytes(field.tag, changed_message(field.contents, random));
  } else if (field.type == pbf_wire_type::fixed32) {
    writer.add_float(field.tag, 1 / static_cast<float>(awkward_number(random)));
  } else {
    writer.add_int64(field.tag, awkward_number(random));
  }
  return bytes;
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  std::minstd_rand random(seed);
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string changed = random() % 2 == 0 ? changed_message(input, random) : std::string(input);
  if (changed == input || changed.size() > capacity) return LLVMFuzzerMutate(data, size, capacity);
  std::ranges::copy(changed, data);
  return changed.size();
}
