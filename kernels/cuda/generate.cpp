#include "kernels/cuda/generate.h"

#include <fmt/core.h>

#include "kernels/cuda/families.h"
#include "kernels/cuda/warpgroup_gemm.h"
#include "kernels/ir/encoding.h"
#include "runtime/base/fail.h"

namespace jitney::kernels::cuda {
namespace {

std::string_view name(Engine engine, DType operands) {
  return engine == Engine::tf32 ? "tf32" : to_string(operands);
}

std::string name_split(int blocks) { return blocks > 1 ? fmt::format("_split{}", blocks) : ""; }

std::string name(const LoopsSpec& spec) {
  const bool scans = spec.expression.terms.back().kind == TermKind::scan;
  return (scans                                        ? "scan"
          : spec.parallel_loops == spec.extents.size() ? "map"
                                                       : "row") +
         name_ops(spec.expression);
}
std::string name(const GemmSpec& spec) {
  const int bits = spec.quantization ? spec.quantization->bits : 0;
  return fmt::format("{}_{}_{}{}x{}{}{}{}", spec.depth_extents.size() > 1 ? "convolution" : "product",
                     name(spec.engine, spec.left.dtype), spec.uses_warpgroups ? "wgmma_" : "", spec.tile.rows,
                     spec.tile.columns, name_split(spec.tile.depth_blocks),
                     bits > 0 ? fmt::format("_{}bit", bits) : "", name_ops(spec.epilogue));
}
std::string name(const AttentionSpec& spec) {
  return fmt::format("attention_{}_{}{}", name(spec.engine, spec.query.dtype), spec.depth,
                     name_split(spec.key_blocks));
}
std::string name(const DepthwiseSpec& spec) {
  return fmt::format("depthwise_{}x{}{}", spec.window[0], spec.window[1], name_ops(spec.image.epilogue));
}
std::string name(const ScatterSpec& spec) { return fmt::format("scatter_{}", info(spec.op).name); }
std::string name(const SortSpec& spec) {
  return spec.capacity == 0 ? "sort_merge" : fmt::format("sort_{}", spec.capacity);
}
std::string name(const LiveTokensSpec& spec) {
  return spec.part == LiveTokensSpec::Part::spans ? "live_spans" : "live_tokens";
}

BlockSize block_of(const Spec& spec) {
  return std::visit([](const auto& family) { return cuda::block_of(family); }, spec.family);
}

}  // namespace

Program generate(const Spec& spec) {
  const Machine machine{
      .has_fma = true, .converts_f16 = true, .is_gpu = true, .index = spec.is_wide ? i64 : i32};
  Builder b(describe(spec), machine, spec.buffers, spec.integers);
  std::visit([&](const auto& family) { write_kernel(b, family, spec.constants); }, spec.family);
  Program program = b.finish();
  const BlockSize block = block_of(spec);
  program.threads = block.threads;
  program.cluster = block.cluster;
  program.resident_blocks = block.resident;
  if (block.uses_warpgroups) program.features = "a";
  return program;
}

runtime::BasicGrid<Size> grid_of(const Spec& spec, std::span<const Size> integers) {
  BlockSize block = block_of(spec);
  if (block.uses_warpgroups)
    block.shared_bytes = warpgroup_shared_bytes(std::get<GemmSpec>(spec.family), {integers});
  const Size blocks =
      std::visit([&](const auto& family) { return count_blocks(family, {integers}); }, spec.family);
  return {blocks * block.cluster, block.threads, block.shared_bytes};
}

std::string encode(const Spec& spec) {
  std::string bytes;
  put(bytes, spec);
  return bytes;
}

std::string describe(const Spec& spec) {
  // With the prefix, no name is one of the math library's or the prelude's.
  return "cuda_" + std::visit([](const auto& family) { return name(family); }, spec.family);
}

}  // namespace jitney::kernels::cuda
