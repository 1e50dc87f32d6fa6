#include "jit/targets/cuda/nvrtc/translate.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <span>

#include "runtime/base/fail.h"

namespace jitney::jit {
namespace {

using kernels::Instruction;
using kernels::Opcode;
using kernels::Type;
using Lanes = std::vector<std::string>;

constexpr int widest_access = 16;

std::string_view type_name(const Type& type) {
  if (type.is_pointer) return "char*";
  return type.element == boolean                       ? "bool"
         : type.element == f16 || type.element == bf16 ? "u16"
                                                       : to_string(type.element);
}

std::string_view in_memory(const Type& type) { return type.element == boolean ? "u8" : type_name(type); }

template <class Float>
std::string real_literal(Float value, uint64_t bits, std::string_view type) {
  if (!std::isfinite(value))
    return fmt::format("bit_cast<{}>({:#x}U{})", type, bits, type == "f32" ? "" : "LL");
  return fmt::format("{:#}{}", value, type == "f32" ? "f" : "");
}

std::string literal(DType dtype, int64_t bits) {
  const int unused = 64 - 8 * static_cast<int>(size_of(dtype));
  const uint64_t raw = static_cast<uint64_t>(bits) << unused >> unused;
  if (dtype == f32) return real_literal(std::bit_cast<float>(static_cast<uint32_t>(raw)), raw, "f32");
  if (dtype == f64) return real_literal(std::bit_cast<double>(raw), raw, "f64");
  if (dtype == boolean) return (bits & 1) != 0 ? "true" : "false";
  if (dtype == i32 && raw <= INT32_MAX) return std::to_string(raw);
  return fmt::format("{}({}U)", type_name({dtype}), raw);
}

/// The operator of an instruction with two operands.
const char* operator_of(Opcode opcode) {
  switch (opcode) {
    case Opcode::add: return "+";
    case Opcode::sub: return "-";
    case Opcode::mul: return "*";
    case Opcode::div: return "/";
    case Opcode::rem: return "%";
    case Opcode::bit_and: return "&";
    case Opcode::bit_or: return "|";
    case Opcode::bit_xor: return "^";
    case Opcode::shift_left: return "<<";
    case Opcode::shift_right: return ">>";
    case Opcode::equal: return "==";
    case Opcode::not_equal: return "!=";
    case Opcode::less: return "<";
    case Opcode::less_equal: return "<=";
    default: fail(ErrorCode::internal, "internal error: opcode {} has no CUDA", static_cast<int>(opcode));
  }
}

/// One lane of an instruction without effects, whose first operand has the type `from`.
std::string expression(const Instruction& instruction, DType from, const Lanes& x) {
  const std::string_view type = type_name(instruction.type);
  const auto math = [&](const char* name) {
    return fmt::format("{}{}({})", name, from == f32 ? "f" : "", fmt::join(x, ", "));
  };
  switch (instruction.opcode) {
    case Opcode::fma: return math("fma");
    case Opcode::abs: return math("fabs");
    case Opcode::sqrt: return math("sqrt");
    case Opcode::floor: return math("floor");
    case Opcode::ceil: return math("ceil");
    case Opcode::round: return math("rint");
    case Opcode::neg: return fmt::format("-({})", x[0]);
    case Opcode::select: return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
    case Opcode::bitcast: return fmt::format("bit_cast<{}>({})", type, x[0]);
    case Opcode::offset: return fmt::format("{} + {}", x[0], x[1]);
    case Opcode::call: return fmt::format("{}({})", instruction.symbol, fmt::join(x, ", "));
    case Opcode::convert: {
      const DType to = instruction.type.element;
      if (from == f16 || to == f16 || to == bf16)
        return fmt::format("{}_to_{}({})", to_string(from), to_string(to), x[0]);
      return fmt::format("{}({})", type, x[0]);
    }
    default: break;
  }
  const Opcode opcode = instruction.opcode;
  // C++ leaves the overflow of signed numbers undefined, and promotes narrow ones to signed.
  const bool may_wrap =
      opcode == Opcode::add || opcode == Opcode::sub || opcode == Opcode::mul || opcode == Opcode::shift_left;
  if (may_wrap && !is_float(from) && from != u32 && from != u64)
    return fmt::format("{}({}) {} {}", size_of(from) == 8 ? "u64" : "u32", x[0], operator_of(opcode), x[1]);
  return fmt::format("{} {} {}", x[0], operator_of(opcode), x[1]);
}

class Translator {
 public:
  explicit Translator(const kernels::Program& program)
      : program_(program), values_(program.instructions.size()) {}

  std::string run() {
    Lanes parameters;
    int buffers = 0;
    int integers = 0;
    for (const int id : program_.blocks[0].parameters) {
      const bool is_pointer = type_at(id).is_pointer;
      values_[id] = {parameters.empty()       ? "fault"
                     : parameters.size() == 1 ? "step"
                     : is_pointer             ? fmt::format("b{}", buffers++)
                                              : fmt::format("n{}", integers++)};
      // With __restrict__, the compiler could move a load ahead of the wait for the kernel that writes there.
      parameters.push_back((is_pointer ? "char* " : "i64 ") + values_[id][0]);
    }
    line("#include \"{}\"\n", prelude_name);
    const std::string cluster =
        program_.cluster > 1 ? fmt::format(", __cluster_dims__({})", program_.cluster) : "";
    line("JITNEY_KERNEL({}, {}{}) {}({}) {{", program_.threads, program_.resident_blocks, cluster,
         program_.name, fmt::join(parameters, ", "));
    emit_block(0, {});
    line("}}");
    return std::move(text_);
  }

 private:
  const Type& type_at(int id) const { return program_.instructions[id].type; }

  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_.append(2 * static_cast<size_t>(depth_), ' ');
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  /// Gives each lane of a value a variable, with an initial value unless `initial` is empty.
  void define(int id, const std::function<std::string(int lane)>& initial) {
    const Type& type = type_at(id);
    for (int lane = 0; lane < type.lanes; ++lane) {
      values_[id].push_back(type.lanes == 1 ? fmt::format("v{}", id) : fmt::format("v{}_{}", id, lane));
      line("{} {}{};", type_name(type), values_[id].back(), initial ? " = " + initial(lane) : "");
    }
  }

  void emit_block(int index, const std::vector<int>& results) {
    const kernels::Block& block = program_.blocks[index];
    ++depth_;
    for (const int id : block.body) emit(id, program_.instructions[id]);
    assign(results, block.yields);
    --depth_;
  }

  void assign(std::span<const int> variables, std::span<const int> values) {
    for (size_t i = 0; i < variables.size(); ++i) {
      for (size_t lane = 0; lane < values_[variables[i]].size(); ++lane)
        line("{} = {};", values_[variables[i]][lane], values_[values[i]][lane]);
    }
  }

  Lanes lane_of(const std::vector<int>& ids, int lane) const {
    Lanes names;
    for (const int id : ids) names.push_back(values_[id][values_[id].size() == 1 ? 0 : lane]);
    return names;
  }

  void emit(int id, const Instruction& instruction) {
    const Type& type = instruction.type;
    const std::vector<int>& operands = instruction.operands;
    Lanes& lanes = values_[id];
    switch (instruction.opcode) {
      case Opcode::constant: return lanes.assign(type.lanes, literal(type.element, instruction.immediate));
      case Opcode::splat: return lanes.assign(type.lanes, values_[operands[0]][0]);
      case Opcode::lane_numbers:
        for (int lane = 0; lane < type.lanes; ++lane) lanes.push_back(literal(type.element, lane));
        return;
      case Opcode::shuffle:
        for (const int lane : instruction.numbers) {
          const int first = type_at(operands[0]).lanes;
          lanes.push_back(lane < first ? values_[operands[0]][lane] : values_[operands[1]][lane - first]);
        }
        return;
      case Opcode::load:
      case Opcode::gather: return load(id, instruction);
      case Opcode::store:
      case Opcode::scatter: return store(instruction);
      case Opcode::intrinsic: return intrinsic(instruction);
      case Opcode::loop: return loop(instruction);
      case Opcode::branch: return branch(instruction);
      default: break;
    }
    const DType from = operands.empty() ? type.element : type_at(operands[0]).element;
    define(id, [&](int lane) { return expression(instruction, from, lane_of(operands, lane)); });
  }

  /// A load or a store, in pieces of as many lanes as one instruction can move.
  struct Pieces {
    int lanes;
    std::string type;
    std::vector<std::string> places;
    /// Empty for none.
    Lanes masks;
  };

  Pieces pieces_of(const Instruction& instruction, const Type& type, size_t mask_operand) const {
    const std::vector<int>& operands = instruction.operands;
    const bool is_scattered = instruction.opcode == Opcode::gather || instruction.opcode == Opcode::scatter;
    const Lanes masks = mask_operand < operands.size() ? values_[operands[mask_operand]] : Lanes(type.lanes);
    const auto size = static_cast<int>(size_of(type.element));
    const bool is_whole = instruction.immediate != 0 && std::ranges::count(masks, masks[0]) == type.lanes;
    Pieces pieces{
        is_whole ? std::min(type.lanes, widest_access / size) : 1, std::string(in_memory(type)), {}, {}};
    if (pieces.lanes > 1) pieces.type = fmt::format("Vector<{}, {}>", pieces.type, pieces.lanes);
    for (int lane = 0; lane < type.lanes; lane += pieces.lanes) {
      const std::string offset = is_scattered ? " + " + values_[operands[1]][lane]
                                 : lane > 0   ? fmt::format(" + {}", lane * size)
                                              : "";
      pieces.places.push_back(
          fmt::format("*reinterpret_cast<{}*>({}{})", pieces.type, values_[operands[0]][0], offset));
      pieces.masks.push_back(masks[lane].empty() ? "" : fmt::format("if ({}) ", masks[lane]));
    }
    return pieces;
  }

  void load(int id, const Instruction& instruction) {
    const Pieces pieces =
        pieces_of(instruction, instruction.type, instruction.opcode == Opcode::gather ? 2 : 1);
    for (size_t piece = 0; piece < pieces.places.size(); ++piece) {
      const std::string name = fmt::format("m{}_{}", id, piece);
      if (pieces.masks[piece].empty()) {
        line("{} {} = {};", pieces.type, name, pieces.places[piece]);
      } else {
        line("{0} {1} = {{}}; {2}{1} = {3};", pieces.type, name, pieces.masks[piece], pieces.places[piece]);
      }
      for (int lane = 0; lane < pieces.lanes; ++lane) {
        const std::string element = pieces.lanes > 1 ? fmt::format("{}.lanes[{}]", name, lane) : name;
        values_[id].push_back(instruction.type.element == boolean ? "bool(" + element + ")" : element);
      }
    }
  }

  void store(const Instruction& instruction) {
    const size_t value_operand = instruction.opcode == Opcode::scatter ? 2 : 1;
    const int value = instruction.operands[value_operand];
    const Pieces pieces = pieces_of(instruction, type_at(value), value_operand + 1);
    for (size_t piece = 0; piece < pieces.places.size(); ++piece) {
      const auto lanes = std::span(values_[value]).subspan(piece * pieces.lanes, pieces.lanes);
      line("{}{} = {};", pieces.masks[piece], pieces.places[piece],
           pieces.lanes > 1 ? fmt::format("{{{{{}}}}}", fmt::join(lanes, ", ")) : lanes[0]);
    }
  }

  /// One result is returned, and more are written through the first parameters. A vector is passed whole.
  void intrinsic(const Instruction& instruction) {
    Lanes arguments;
    for (const int id : instruction.operands) {
      const Type& type = type_at(id);
      arguments.push_back(type.lanes == 1 ? values_[id][0]
                                          : fmt::format("Registers<{}, {}>{{{{{}}}}}", type_name(type),
                                                        type.lanes, fmt::join(values_[id], ", ")));
    }
    const auto call = [&](int) {
      return fmt::format("{}({})", instruction.symbol, fmt::join(arguments, ", "));
    };
    if (instruction.numbers.size() == 1) {
      const int result = instruction.numbers[0];
      if (type_at(result).lanes == 1) return define(result, call);
      line("auto r{} = {};", result, call(0));
      for (int lane = 0; lane < type_at(result).lanes; ++lane)
        values_[result].push_back(fmt::format("r{}.lanes[{}]", result, lane));
      return;
    }
    for (const int result : instruction.numbers) define(result, {});
    const Lanes results = lane_of(instruction.numbers, 0);
    arguments.insert(arguments.begin(), results.begin(), results.end());
    line("{};", call(0));
  }

  void loop(const Instruction& instruction) {
    const kernels::Block& block = program_.blocks[instruction.blocks[0]];
    const std::vector<int>& results = instruction.numbers;
    const Lanes bounds = lane_of({instruction.operands.begin(), instruction.operands.begin() + 3}, 0);
    for (size_t i = 0; i < results.size(); ++i)
      define(results[i], [&](int lane) { return values_[instruction.operands[i + 3]][lane]; });
    define(block.parameters[0], [&](int) { return bounds[0]; });
    line("do {{");
    // Copies, because one carried value may be another's next.
    ++depth_;
    for (size_t i = 0; i < results.size(); ++i)
      define(block.parameters[i + 1], [&](int lane) { return values_[results[i]][lane]; });
    --depth_;
    emit_block(instruction.blocks[0], results);
    line("}} while (({} += {}) < {});", values_[block.parameters[0]][0], bounds[2], bounds[1]);
  }

  void branch(const Instruction& instruction) {
    for (const int result : instruction.numbers) define(result, {});
    line("if ({}) {{", values_[instruction.operands[0]][0]);
    emit_block(instruction.blocks[0], instruction.numbers);
    if (!instruction.numbers.empty() || !program_.blocks[instruction.blocks[1]].body.empty()) {
      line("}} else {{");
      emit_block(instruction.blocks[1], instruction.numbers);
    }
    line("}}");
  }

  const kernels::Program& program_;
  /// For each value, the text of each lane.
  std::vector<Lanes> values_;
  std::string text_;
  int depth_ = 0;
};

}  // namespace

std::string to_cuda(const kernels::Program& program) { return Translator(program).run(); }

}  // namespace jitney::jit
