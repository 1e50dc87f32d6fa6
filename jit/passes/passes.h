#pragma once

#include <functional>
#include <string_view>

#include "jit/ir/ir.h"
#include "runtime/core/settings.h"

// The graph passes that suit any target, and the helper that passes are written with. Their order is in
// driver/pipeline.cpp.
namespace jitney::jit {

/// The choices of the planner that can be switched off like passes.
namespace optional_stage {
inline constexpr std::string_view winograd = "winograd";
inline constexpr std::string_view fast_inner_product = "fast_inner_product";
inline constexpr std::string_view warpgroups = "warpgroups";
inline constexpr std::string_view fuse = "fuse";
inline constexpr std::string_view fuse_attention = "fuse_attention";
inline constexpr std::string_view bands = "bands";
inline constexpr std::string_view flush_subnormals = "flush_subnormals";
inline constexpr std::string_view reuse_memory = "reuse_memory";
inline constexpr std::string_view split_batches = "split_batches";

}  // namespace optional_stage

bool is_enabled(const runtime::Settings& settings, std::string_view stage);

/// If there is an observer, verifies the graph and shows it.
void show_stage(std::string_view stage, const Ir& ir, const runtime::Settings& settings);

/// Visits the live nodes in order and replaces each by what `rule` returns. The rule gets the node with its
/// inputs already rewritten (`id`), and as it was before (`original`).
void rewrite(Ir& ir, const std::function<NodeId(NodeId id, NodeId original)>& rule);

/// Spelled-out attention becomes an attention node.
void raise_attention(Ir& ir, const runtime::Settings& settings);
/// Whether finding the masked keys pays for an attention node, or for its second matmul.
using IsWorthSkipping = std::function<bool(const Node&)>;
/// An attention node becomes primitives. Unless `is_worthwhile` is null, the second matmul may be told the
/// keys that causality and lengths shut.
void lower_attention(Ir& ir, const IsWorthSkipping& is_worthwhile = {});
/// Attention is told which keys its mask shuts.
void skip_keys(Ir& ir, const IsWorthSkipping& is_worthwhile);
/// An output y of an encoder becomes select(is a real token, y, 0), if the settings ask for that.
void zero_padding(Ir& ir, const runtime::Settings& settings);
/// slice(matmul(x, w)) becomes matmul(slice(x), w), and so on backwards. So does a gather.
void push_slices(Ir& ir, const runtime::Settings& settings);
/// Finds the nodes that are needed only at live tokens, and sets `Ir::live_tokens`. No pass may follow it.
void skip_padding(Ir& ir, const IsWorthSkipping& is_worthwhile);
/// min(x) and max(x) become one pass over x, which threads can share.
void merge_ranges(Ir& ir, const runtime::Settings& settings);
/// Work on weights alone becomes a weight, which all plans share.
void fold_constants(Ir& ir, const runtime::Settings& settings);
/// gather(map(x)) becomes map(gather(x)) where it picks little: a row of a quantized table, or one step of a
/// loop.
void gather_first(Ir& ir, const runtime::Settings& settings);
/// Costly scalar ops become cheaper ones.
void simplify(Ir& ir, const runtime::Settings& settings);
/// A very long reduction becomes two, which is more accurate and can use threads.
void split_reductions(Ir& ir, const runtime::Settings& settings);
/// concat(a, b, c) becomes concat(concat(a, b), c) where the inner one exists anyway.
void nest_concats(Ir& ir, const runtime::Settings& settings);

}  // namespace jitney::jit
