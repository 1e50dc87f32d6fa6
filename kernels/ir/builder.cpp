#include "kernels/ir/builder.h"

#include <algorithm>
#include <bit>

#include "runtime/base/fail.h"

namespace jitney::kernels {
namespace {

std::vector<int> ids_of(const Regs& regs) {
  std::vector<int> ids;
  for (Reg reg : regs) {
    if (reg) ids.push_back(reg.id);
  }
  return ids;
}

Reg apply(Opcode opcode, std::initializer_list<Arg> operands) {
  const auto* value =
      std::ranges::find_if(operands, [](const Arg& arg) { return static_cast<bool>(arg.reg); });
  ensure(value != operands.end(), "an instruction has an operand that is not a number");
  return value->reg.builder->apply(opcode, operands);
}

}  // namespace

Type Reg::type() const { return (*builder)[*this].type; }

std::optional<int64_t> Reg::known() const {
  const Instruction& instruction = (*builder)[*this];
  return instruction.opcode == Opcode::constant ? std::optional(instruction.immediate) : std::nullopt;
}

size_t Builder::InstructionHash::operator()(const Instruction& instruction) const {
  size_t hash = static_cast<size_t>(instruction.opcode) + 64 * static_cast<size_t>(instruction.immediate);
  for (int operand : instruction.operands) hash = hash * 1000003 + operand;
  return hash;
}

Builder::Builder(std::string name, const Machine& target) : target_(target) {
  program_.name = std::move(name);
  open(false);
  for (Type type : {pointer_type, pointer_type, Type{}, Type{}, pointer_type, pointer_type}) {
    program_.blocks[0].parameters.push_back(variable(type).id);
  }
}

Builder::Builder(std::string name, const Machine& target, int buffers, int integers)
    : target_(target), buffers_(buffers) {
  program_.name = std::move(name);
  open(false);
  std::vector<Type> types{pointer_type, {}};
  types.insert(types.end(), buffers, pointer_type);
  types.insert(types.end(), integers, {});
  for (Type type : types) program_.blocks[0].parameters.push_back(variable(type).id);
}

Reg Builder::variable(Type type) {
  program_.instructions.push_back({.opcode = Opcode::variable, .type = type});
  depth_.push_back(innermost());
  return {this, static_cast<int>(depth_.size()) - 1};
}

Reg Builder::append(Instruction instruction, int depth) {
  const int id = static_cast<int>(depth_.size());
  program_.instructions.push_back(std::move(instruction));
  depth_.push_back(depth);
  // A loop or branch joins its parent only when it closes, so this lands before any that is open.
  program_.blocks[open_[depth].block].body.push_back(id);
  return {this, id};
}

Reg Builder::pure(Instruction instruction, int least_depth) {
  int depth = least_depth;
  for (int operand : instruction.operands) depth = std::max(depth, depth_[operand]);
  ensure(depth <= innermost(), "a value is used inside the block that defines it");
  // A GPU starts loads early to hide their latency, so one from before a branch serves inside it too.
  for (int outer = target_.is_gpu ? 0 : depth; outer <= depth; ++outer) {
    const auto& shared = open_[outer].shared;
    if (const auto found = shared.find(instruction); found != shared.end()) return {this, found->second};
  }
  const Reg reg = append(instruction, depth);
  open_[depth].shared.emplace(std::move(instruction), reg.id);
  return reg;
}

Reg Builder::buffer(int index) {
  if (target_.is_gpu) return parameter(2 + index);
  return pure(
      {.opcode = Opcode::load, .type = pointer_type, .operands = {offset(parameter(0), 8 * index).id}});
}

Reg Builder::integer(const Int& value) {
  if (value.is_baked()) return bits({}, value.value);
  if (target_.is_gpu) return parameter(2 + buffers_ + value.slot);
  return pure({.opcode = Opcode::load, .operands = {offset(parameter(1), 8 * value.slot).id}});
}

Reg Builder::size(const Int& value) {
  return value.is_baked() ? index(value.value) : convert(integer(value), target_.index);
}

Reg Builder::integer_place(Reg slot) { return offset(parameter(1), slot * 8); }

Reg Builder::bits(Type type, int64_t bits) {
  return pure({.opcode = Opcode::constant, .type = type, .immediate = bits});
}

Reg Builder::number(Type type, const Arg& value) {
  if (value.reg) return splat(value.reg, type.lanes);
  if (type.element == f32) return bits(type, std::bit_cast<uint32_t>(static_cast<float>(value.real)));
  return bits(type, type.element == f64 ? std::bit_cast<int64_t>(value.real) : value.integer);
}

Reg Builder::lane_numbers(Type type) { return pure({.opcode = Opcode::lane_numbers, .type = type}); }

/// Folds constants in index arithmetic.
std::optional<Reg> Builder::simplify(Opcode opcode, Reg a, Reg b) {
  if (a.type() != Type{target_.index}) return std::nullopt;
  const auto x = a.known();
  const auto y = b.known();
  if (x && y) {
    const auto wrapping = static_cast<uint64_t>(*x);
    switch (opcode) {
      case Opcode::add: return index(static_cast<int64_t>(wrapping + *y));
      case Opcode::sub: return index(static_cast<int64_t>(wrapping - *y));
      case Opcode::mul: return index(static_cast<int64_t>(wrapping * *y));
      case Opcode::div: return *y > 0 ? std::optional(index(*x / *y)) : std::nullopt;
      case Opcode::rem: return *y > 0 ? std::optional(index(*x % *y)) : std::nullopt;
      case Opcode::less: return bits({boolean}, *x < *y);
      case Opcode::less_equal: return bits({boolean}, *x <= *y);
      case Opcode::equal: return bits({boolean}, *x == *y);
      default: return std::nullopt;
    }
  }
  const bool adds = opcode == Opcode::add;
  const bool multiplies = opcode == Opcode::mul;
  if (((adds || opcode == Opcode::sub) && y == 0) || ((multiplies || opcode == Opcode::div) && y == 1))
    return a;
  if ((adds && x == 0) || (multiplies && x == 1)) return b;
  if ((multiplies && (x == 0 || y == 0)) || (opcode == Opcode::rem && y == 1)) return index(0);
  return std::nullopt;
}

Reg Builder::apply(Opcode opcode, std::initializer_list<Arg> operands) {
  const bool selects = opcode == Opcode::select;
  Type type;
  for (const Arg& arg : operands) {
    if (!arg.reg) continue;
    const int lanes = std::max(type.lanes, arg.reg.type().lanes);
    if (!selects || &arg != operands.begin()) type = arg.reg.type();
    type.lanes = lanes;
  }
  Regs regs;
  for (const Arg& arg : operands) regs.push_back(number(type, arg));
  if (selects && regs[0].known()) return regs[*regs[0].known() != 0 ? 1 : 2];
  if (regs.size() == 2) {
    ensure(regs[0].type() == regs[1].type(), "the operands of an instruction have one type");
    if (const auto simpler = simplify(opcode, regs[0], regs[1])) return *simpler;
  }
  if (opcode >= Opcode::equal && opcode <= Opcode::less_equal) type = type.with(boolean);
  return pure({.opcode = opcode, .type = type, .operands = ids_of(regs)});
}

Reg Builder::convert(Reg value, DType element) {
  if (value.type().element == element) return value;
  return pure({.opcode = Opcode::convert, .type = value.type().with(element), .operands = {value.id}});
}

Reg Builder::bitcast(Reg value, DType element) {
  if (value.type().element == element) return value;
  return pure({.opcode = Opcode::bitcast, .type = value.type().with(element), .operands = {value.id}});
}

Reg Builder::splat(Reg value, int lanes) {
  if (value.type().lanes >= lanes) return value;
  const Type type{value.type().element, lanes};
  if (const auto known = value.known()) return bits(type, *known);
  return pure({.opcode = Opcode::splat, .type = type, .operands = {value.id}});
}

Reg Builder::shuffle(Reg first, Reg second, std::vector<int> lanes) {
  const Type type{first.type().element, static_cast<int>(lanes.size())};
  return pure({.opcode = Opcode::shuffle,
               .type = type,
               .operands = {first.id, second.id},
               .numbers = std::move(lanes)});
}

Reg Builder::call(std::string symbol, Type result, const Regs& operands) {
  return pure(
      {.opcode = Opcode::call, .type = result, .operands = ids_of(operands), .symbol = std::move(symbol)},
      operands.empty() ? 0 : open_.back().guard_depth);
}

Regs Builder::intrinsic(std::string symbol, const Regs& operands, Type result, int results) {
  return define_results(
      {.opcode = Opcode::intrinsic, .operands = ids_of(operands), .symbol = std::move(symbol)},
      Regs(results, results > 0 ? bits(result, 0) : Reg()));
}

Reg Builder::offset(Reg pointer, const Arg& bytes) {
  const Reg distance = number({target_.index}, bytes);
  if (distance.known() == 0) return pointer;
  return pure({.opcode = Opcode::offset, .type = pointer_type, .operands = {pointer.id, distance.id}});
}

Reg Builder::load(Type type, Reg pointer, Reg mask, bool is_aligned) {
  return effect({.opcode = Opcode::load,
                 .type = type,
                 .operands = ids_of({pointer, mask}),
                 .immediate = is_aligned ? 1 : 0});
}

Reg Builder::read(Type type, Reg pointer, Reg mask, bool is_aligned) {
  return pure({.opcode = Opcode::load,
               .type = type,
               .operands = ids_of({pointer, mask}),
               .immediate = is_aligned ? 1 : 0},
              open_.back().guard_depth);
}

Reg Builder::gather(Type type, Reg pointer, Reg byte_offsets, Reg mask) {
  return pure({.opcode = Opcode::gather, .type = type, .operands = ids_of({pointer, byte_offsets, mask})},
              open_.back().guard_depth);
}

void Builder::store(Reg pointer, Reg value, Reg mask, bool is_aligned) {
  effect(
      {.opcode = Opcode::store, .operands = ids_of({pointer, value, mask}), .immediate = is_aligned ? 1 : 0});
}

void Builder::scatter(Reg pointer, Reg byte_offsets, Reg value, Reg mask) {
  effect({.opcode = Opcode::scatter, .operands = ids_of({pointer, byte_offsets, value, mask})});
}

void Builder::prefetch(Reg pointer, int level) {
  effect({.opcode = Opcode::prefetch, .operands = {pointer.id}, .immediate = level});
}

int Builder::open(bool guarded) {
  const int block = static_cast<int>(program_.blocks.size());
  program_.blocks.emplace_back();
  const int guard_depth = guarded ? innermost() + 1 : open_.empty() ? 0 : open_.back().guard_depth;
  open_.push_back({block, guard_depth, {}});
  return block;
}

void Builder::close(const Regs& yields) {
  program_.blocks[open_.back().block].yields = ids_of(yields);
  open_.pop_back();
}

Regs Builder::define_results(Instruction instruction, const Regs& like) {
  Regs results;
  for (Reg reg : like) results.push_back(variable(reg.type()));
  instruction.numbers = ids_of(results);
  effect(std::move(instruction));
  return results;
}

Regs Builder::loop(const Arg& begin, const Arg& end, const Arg& step, const Regs& initial,
                   const LoopBody& body) {
  const Type counts{target_.index};
  Regs operands{number(counts, begin), number(counts, end), number(counts, step)};
  if ((operands[1] <= operands[0] + operands[2]).known() == 1) return body(operands[0], initial);
  operands.insert(operands.end(), initial.begin(), initial.end());
  const int block = open(false);
  const Reg counter = variable(counts);
  Regs carried;
  for (Reg reg : initial) carried.push_back(variable(reg.type()));
  program_.blocks[block].parameters = ids_of(carried);
  program_.blocks[block].parameters.insert(program_.blocks[block].parameters.begin(), counter.id);
  close(body(counter, carried));
  return define_results({.opcode = Opcode::loop, .operands = ids_of(operands), .blocks = {block}}, initial);
}

void Builder::loop(const Arg& begin, const Arg& end, const Arg& step, const std::function<void(Reg)>& body) {
  loop(begin, end, step, {}, [&](Reg counter, const Regs&) {
    body(counter);
    return Regs{};
  });
}

Regs Builder::loop_if_any(Reg begin, Reg end, const Arg& step, const Regs& initial, const LoopBody& body) {
  return branch(begin < end, [&] { return loop(begin, end, step, initial, body); }, [&] { return initial; });
}

Regs Builder::branch(Reg condition, const std::function<Regs()>& then,
                     const std::function<Regs()>& otherwise) {
  if (const auto known = condition.known()) return *known != 0 ? then() : otherwise();
  const int first = open(true);
  const Regs yields = then();
  close(yields);
  const int second = open(true);
  close(otherwise());
  return define_results({.opcode = Opcode::branch, .operands = {condition.id}, .blocks = {first, second}},
                        yields);
}

void Builder::when(Reg condition, const std::function<void()>& then) {
  const auto without_results = [&] {
    then();
    return Regs{};
  };
  branch(condition, without_results, [] { return Regs{}; });
}

Reg operator+(const Arg& a, const Arg& b) { return apply(Opcode::add, {a, b}); }
Reg operator-(const Arg& a, const Arg& b) { return apply(Opcode::sub, {a, b}); }
Reg operator*(const Arg& a, const Arg& b) { return apply(Opcode::mul, {a, b}); }
Reg operator/(const Arg& a, const Arg& b) { return apply(Opcode::div, {a, b}); }
Reg operator%(const Arg& a, const Arg& b) { return apply(Opcode::rem, {a, b}); }
Reg operator&(const Arg& a, const Arg& b) { return apply(Opcode::bit_and, {a, b}); }
Reg operator|(const Arg& a, const Arg& b) { return apply(Opcode::bit_or, {a, b}); }
Reg operator^(const Arg& a, const Arg& b) { return apply(Opcode::bit_xor, {a, b}); }
Reg operator<<(const Arg& a, const Arg& b) { return apply(Opcode::shift_left, {a, b}); }
Reg operator>>(const Arg& a, const Arg& b) { return apply(Opcode::shift_right, {a, b}); }
Reg operator<(const Arg& a, const Arg& b) { return apply(Opcode::less, {a, b}); }
Reg operator<=(const Arg& a, const Arg& b) { return apply(Opcode::less_equal, {a, b}); }
Reg operator>(const Arg& a, const Arg& b) { return b < a; }
Reg operator>=(const Arg& a, const Arg& b) { return b <= a; }
Reg equal(const Arg& a, const Arg& b) { return apply(Opcode::equal, {a, b}); }
Reg not_equal(const Arg& a, const Arg& b) { return apply(Opcode::not_equal, {a, b}); }
Reg select(Reg condition, const Arg& a, const Arg& b) { return apply(Opcode::select, {condition, a, b}); }
Reg at_most(const Arg& value, const Arg& limit) { return select(limit < value, limit, value); }
Reg at_least(const Arg& value, const Arg& limit) { return select(value < limit, limit, value); }
Reg ceil_div(Reg value, const Arg& divisor) { return (value + divisor - 1) / divisor; }

Reg round_up(Reg value, const Arg& multiple) { return ceil_div(value, multiple) * multiple; }

Reg mul_add(const Arg& a, const Arg& b, const Arg& c) {
  const Reg factor = a.reg ? a.reg : b.reg;
  const bool fused = factor.builder->target().has_fma && is_float(factor.type().element);
  return fused ? apply(Opcode::fma, {a, b, c}) : a * b + c;
}

Regs integers_of(Builder& b, const std::vector<Int>& values) {
  Regs regs;
  for (const Int& value : values) regs.push_back(b.size(value));
  return regs;
}

Regs unravel(Reg position, const Regs& extents) {
  Builder& b = *position.builder;
  // A GPU has no instruction for integer division, and a signed one takes half as many instructions again as
  // an unsigned one.
  const DType natural = !b.target().is_gpu ? i64 : b.target().index == i64 ? u64 : u32;
  Regs index(extents.size());
  for (size_t axis = extents.size(); axis-- > 1;) {
    const Reg rest =
        b.convert(b.convert(position, natural) / b.convert(extents[axis], natural), b.target().index);
    index[axis] = position - rest * extents[axis];
    position = rest;
  }
  if (!index.empty()) index[0] = position;
  return index;
}

}  // namespace jitney::kernels
