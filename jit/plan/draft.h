#pragma once

#include <functional>
#include <span>
#include <vector>

#include "jit/graph/affine.h"
#include "kernels/spec.h"
#include "runtime/plan.h"

namespace jitney::jit {

/// Where a node's elements lie. In the arena, `index` numbers a block, which gets its offset last.
struct Buffer {
  runtime::Space space = runtime::Space::arena;
  int32_t index = 0;
  DType dtype = f32;
  /// In elements.
  int64_t offset = 0;
  Shape strides = {};
};

/// A step whose kernel is still a spec, and whose arena buffers still name their blocks.
class StepDraft {
 public:
  explicit StepDraft(bool bakes_everything) : bakes_everything_(bakes_everything) {}

  /// An integer that is passed at launch, unless everything is baked.
  kernels::Int pass(int64_t value);
  std::vector<kernels::Int> pass_all(const Shape& values, const Shape& positions);
  /// Integers that the kernel indexes, and which are therefore always passed. Gives the slot of the first.
  kernels::Int pass_list(std::span<const int64_t> values);
  std::vector<kernels::Int> steps(const Affine& form);
  kernels::Access access(const Buffer& buffer, const Affine& address);

  runtime::Step step;
  kernels::KernelSpec spec;
  /// A rough guess of the time on one thread, which decides how finely the step is shared out.
  double cycles = 0;
  /// The buffer written, and those that are read at just the same addresses and may give it their memory.
  int32_t result = 0;
  std::vector<int32_t> overwritable;

 private:
  bool bakes_everything_;
};

/// A plan that still lacks its code and its packed weights.
struct PlanDraft {
  /// Fills in one of the plan's constants, on up to the given number of threads.
  struct Packing {
    int32_t constant;
    std::function<Tensor(int threads)> run;
  };

  runtime::Plan plan;
  std::vector<StepDraft> steps;
  std::vector<int64_t> block_bytes;
  std::vector<Packing> packings;
};

}  // namespace jitney::jit
