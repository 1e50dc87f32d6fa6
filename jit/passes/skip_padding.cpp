// Lets kernels skip the tokens of a batch that cannot reach an output. Each reader that takes only some
// tokens, a sink, says which. A step makes a table of them in each call, and matmuls, norms and attention
// work on those alone. The others keep their places in memory, and hold anything.
#include <algorithm>
#include <map>
#include <set>

#include "jit/frontend/ops/support.h"
#include "jit/ir/affine.h"
#include "jit/ir/text.h"
#include "jit/passes/demand.h"
#include "jit/passes/masks.h"
#include "jit/passes/passes.h"
#include "runtime/host/live_tokens.h"
#include "runtime/host/recipe.h"

namespace jitney::jit {
namespace {

using Kind = Sink::Kind;

bool has_margins(const Node& node) {
  return node.is<prim::MatMul>() && node.as<prim::MatMul>()->has_zero_margins;
}

/// The first matmul of attention. This is a guess, which lowering checks.
NodeId find_scores(const Ir& ir, const Node& combined) {
  constexpr size_t most_nodes = 256;
  const Sizes& shape = ir[combined.inputs[0]].shape();
  std::vector<NodeId> nodes{combined.inputs[0]};
  for (size_t next = 0; next < std::min(nodes.size(), most_nodes); ++next) {
    const NodeId id = before_reshaping(ir, nodes[next]);
    if (multiplies_activations(ir, ir[id]) && identical(ir[id].shape(), shape)) return id;
    for (const NodeId input : ir[id].is<prim::Map>() ? ir[id].inputs : std::vector<NodeId>()) {
      if (std::ranges::count(nodes, input) == 0) nodes.push_back(input);
    }
  }
  return -1;
}

TokenGrid keys_of(const Ir& ir, const Node& combined) {
  TokenGrid tokens = TokenGrid::of_keys(ir[combined.inputs[0]].shape());
  // If the heads are merged into the batch, the mask still has them apart.
  const Sizes& mask = ir[ir.base_of(combined.inputs[prim::MatMul::zero_margins])].shape();
  if (combined.shape().size() == 3 && mask.size() == 4) tokens.sequences = mask[0];
  return tokens;
}

/// u64[sequences or 1, queries or 1], unless the margins differ between heads.
std::optional<Value> margins_by_query(const Node& combined, const TokenGrid& tokens) {
  const Value margins = value_of(combined.inputs[prim::MatMul::zero_margins]);
  const Size queries = extent(margins, -1);
  const Size heads = exact_quotient(shape_of(margins).elements(), tokens.sequences * queries);
  if (identical(heads, 0)) return std::nullopt;
  const Value once = unrepeated(reshape(margins, Sizes{tokens.sequences, heads, queries}), 3);
  return identical(extent(once, 1), 1) ? std::optional(squeeze(once, 1)) : std::nullopt;
}

class PaddingSkipper {
 public:
  explicit PaddingSkipper(Ir& ir) : ir_(ir), is_after_matmul_(ir) {}

  void run() {
    if (!find_attention()) return;
    const DemandAnalysis possible(ir_, tokens_, is_after_matmul_,
                                  std::bind_front(&PaddingSkipper::find_sinks, this));
    std::vector<Sink> sinks = possible.useful_sinks();
    const auto reads_keys = [](const Sink& sink) { return sink.kind == Kind::keys; };
    // Keys and values alone save too little to be worth their kernels, unless there is a batch.
    if (identical(tokens_.sequences, 1) && std::ranges::all_of(sinks, reads_keys)) sinks.clear();
    if (sinks.empty()) return explain(possible, false);
    for (const Sink& sink : sinks) note_tokens(sink);
    if (!depends_on_inputs()) return;
    shield(sinks);

    std::multimap<NodeId, Sink> by_reader;
    for (const Sink& sink : sinks) by_reader.emplace(sink.reader, sink);
    DemandAnalysis chosen(ir_, tokens_, is_after_matmul_,
                          [&](NodeId reader, size_t input, Demand& passed, std::vector<Sink>& found) {
                            if (reads_keys_at(reader, input)) passed.clear();
                            for (auto [entry, end] = by_reader.equal_range(reader); entry != end; ++entry) {
                              if (entry->second.input == input) found.push_back(entry->second);
                            }
                          });
    explain(chosen, true);
    ir_.live_tokens = finish(std::move(chosen.demands), sinks);
  }

 private:
  struct Layer {
    NodeId scores;
    Value margins;
  };

  /// The tokens are the keys of the last attention that has margins. Returns whether there is any.
  bool find_attention() {
    const std::vector<int32_t> uses = ir_.count_uses();
    std::vector<NodeId> distinct;
    for (auto id = static_cast<NodeId>(uses.size()); id-- > 0;) {
      const Node& node = ir_[id];
      if (uses[id] == 0 || !has_margins(node) || is_after_matmul_(node.inputs[prim::MatMul::zero_margins]))
        continue;
      if (layers_.empty()) tokens_ = keys_of(ir_, node);
      ir_.source = node.source;
      ir_.placement = node.placement;
      const NodeId scores = find_scores(ir_, node);
      const auto margins =
          identical(tokens_, keys_of(ir_, node)) ? margins_by_query(node, tokens_) : std::nullopt;
      if (scores < 0 || !margins || ir_[ir_[scores].inputs[1]].shape().size() != node.shape().size() ||
          ir_[node.inputs[1]].shape().size() != node.shape().size())
        continue;
      if (std::ranges::count(distinct, id_of(*margins)) == 0) {
        // Each may be an input of the table twice, with queries that are tokens and with others.
        if (2 * (distinct.size() + 1) >= most_host_inputs) continue;
        distinct.push_back(id_of(*margins));
      }
      layers_.emplace(id, Layer{scores, *margins});
      key_readers_.insert({id, scores});
    }
    return !layers_.empty();
  }

  bool reads_keys_at(NodeId reader, size_t input) const {
    return input == 1 && key_readers_.contains(reader);
  }

  /// The operand of a select or a product that says where the input counts, if that is known early.
  std::optional<NodeId> mask_of(const Node& node, size_t input) {
    const bool is_product = node.is_map(ScalarOp::mul) || (multiplies_activations(ir_, node) && input < 2);
    if (!is_product && (!node.is_map(ScalarOp::select) || input == 0)) return std::nullopt;
    const NodeId mask = node.inputs[is_product ? 1 - input : 0];
    return ir_[mask].is_static || is_after_matmul_(mask) ? std::nullopt : std::optional(mask);
  }

  /// bool[sequences, length]: the tokens that a select or a product lets through.
  std::optional<Value> tokens_let_through(const Node& node, size_t input, const TokenAxes& axes) {
    const Value mask = value_of(mask_of(node, input).value());
    const Sizes& shape = ir_[node.inputs[input]].shape();
    if (node.is_map(ScalarOp::select)) return tokens_.any_of_token(input == 1 ? mask : !mask, shape, axes);
    if (node.is<prim::Map>()) return tokens_.any_of_token(mask != 0, shape, axes);
    if (mask.rank() != std::ssize(shape)) return std::nullopt;
    // A matmul sums along the last axis of its left operand, and the one before that of its right.
    const Value along_depth = swap_axes(any(mask != 0, input == 1 ? -2 : -1, true), -1, -2);
    return tokens_.any_of_token(along_depth, shape, axes);
  }

  void find_sinks(NodeId reader, size_t input, Demand& passed, std::vector<Sink>& sinks) {
    const Node& node = ir_[reader];
    const Node& operand = ir_[node.inputs[input]];
    const size_t rank = operand.shape().size();
    if (reads_keys_at(reader, input)) {
      passed.clear();
      return sinks.push_back(
          {Kind::keys, reader, input, tokens_.along(operand.shape(), rank - (has_margins(node) ? 2 : 1))});
    }
    const bool is_slice = node.is<prim::View>() && node.elements.typical() < operand.elements.typical();
    const bool is_masked = mask_of(node, input).has_value();
    const Kind kind = node.is_map(ScalarOp::select) ? Kind::select
                      : is_masked                   ? Kind::product
                      : is_slice                    ? Kind::slice
                                                    : Kind::gather;
    if (!is_masked && !is_slice && (!node.is<prim::Gather>() || input > 0)) return;
    // Only scores need a second pair of axes, which a mask or the slice of one query gives them.
    if (!passed.empty() && kind != Kind::select && kind != Kind::slice) return;
    ir_.source = node.source;
    ir_.placement = node.placement;
    for (const TokenAxes& axes : tokens_.guess_axes(operand.shape())) {
      const auto range = is_slice ? indices_read(ir_, node, axes.position) : std::nullopt;
      const bool reads_some = is_masked  ? tokens_let_through(node, input, axes).has_value()
                              : is_slice ? range && !identical(range->count, tokens_.length)
                                         : gathers_tokens(node, axes);
      if (reads_some && !contains(passed, axes)) sinks.push_back({kind, reader, input, axes});
    }
  }

  bool gathers_tokens(const Node& gather, const TokenAxes& axes) {
    const Size row = gathered_rows(ir_, gather).rows.stride;
    return gather.elements.typical() < ir_[gather.inputs[0]].elements.typical() &&
           !identical(exact_quotient(axes.position.stride, row), 0) &&
           (!axes.has_sequences() || !identical(exact_quotient(axes.sequence.stride, row), 0)) &&
           std::ranges::none_of(std::span(gather.inputs).subspan(1), std::ref(is_after_matmul_));
  }

  Value tokens_gathered(const Node& gather, const TokenAxes& axes) {
    const Value rows = value_of(row_numbers(ir_, gather));
    const auto index = [&](const SubAxis& axis) {
      const Size rows_apart = exact_quotient(axis.stride, gathered_rows(ir_, gather).rows.stride);
      return rows / operand_of(rows_apart) % operand_of(axis.extent);
    };
    Value token = index(axes.position);
    if (axes.has_sequences()) token = token + index(axes.sequence) * operand_of(tokens_.length);
    const Value none = zeros(Sizes{tokens_.sequences * tokens_.length, 1}, boolean);
    const Value marks = ones(Sizes{extent(rows, 0), 1}, boolean);
    return reshape(value_of(ir_.scatter(id_of(none), id_of(token), id_of(marks), {})),
                   Sizes{tokens_.sequences, tokens_.length});
  }

  /// Makes the tokens that the sink reads live.
  void note_tokens(const Sink& sink) {
    const Node& node = ir_[sink.reader];
    ir_.source = node.source;
    if (sink.kind == Kind::keys) return;
    if (sink.kind == Kind::slice) {
      const auto [first, count] = indices_read(ir_, node, sink.axes.position).value();
      const auto [known_first, known_end] = sliced_.value_or(std::pair(first, first + count));
      sliced_ = {smaller(known_first, first), larger(known_end, first + count)};
      return;
    }
    const Value more = sink.kind == Kind::gather ? tokens_gathered(node, sink.axes)
                                                 : tokens_let_through(node, sink.input, sink.axes).value();
    flags_ = flags_ && id_of(*flags_) != id_of(more) ? *flags_ || more : more;
  }

  /// Without a mask, as in a causal model whose last token is read, all tokens would turn out to be live.
  bool depends_on_inputs() const {
    const auto varies = [&](Value x) { return !ir_[id_of(x)].is_static; };
    return (flags_ && varies(*flags_)) ||
           std::ranges::any_of(layers_, [&](const auto& layer) { return varies(layer.second.margins); });
  }

  /// Zero times a skipped token could be NaN, so a product gets a select before it. That renumbers the nodes.
  void shield(std::vector<Sink>& sinks) {
    std::vector<NodeId> now(ir_.size());
    std::multimap<NodeId, Sink*> products;
    for (Sink& sink : sinks) {
      if (sink.kind == Kind::product) products.emplace(sink.reader, &sink);
    }
    if (products.empty()) return;
    rewrite(ir_, [&](NodeId id, NodeId original) {
      for (auto [entry, end] = products.equal_range(original); entry != end; ++entry) {
        Sink& sink = *entry->second;
        std::vector<NodeId> inputs = ir_[id].inputs;
        const Value counts = tokens_let_through(ir_[id], sink.input, sink.axes).value();
        const Value operand = value_of(inputs[sink.input]);
        sink.reader = inputs[sink.input] =
            id_of(where(tokens_.spread(counts, shape_of(operand), sink.axes), operand, 0));
        sink.input = 1;
        id = ir_.intern(ir_[id].primitive, ir_[id].type, std::move(inputs));
      }
      return now[original] = id;
    });
    for (Sink& sink : sinks) sink.reader = sink.kind == Kind::product ? sink.reader : now[sink.reader];
    key_readers_.clear();
    for (const auto& [id, layer] : std::exchange(layers_, {})) {
      layers_.emplace(now[id], Layer{now[layer.scores], layer.margins});
      key_readers_.insert({now[id], now[layer.scores]});
    }
  }

  std::shared_ptr<const LiveTokens> finish(std::vector<Demand> demands, const std::vector<Sink>& sinks) {
    auto live =
        std::make_shared<LiveTokens>(LiveTokens{-1, tokens_.sequences, tokens_.length, std::move(demands)});
    const auto [first, end] = sliced_.value_or(std::pair<Size, Size>(0, 0));
    std::vector<Size> integers{tokens_.sequences, tokens_.length, first, end, flags_.has_value()};
    std::vector<Value> inputs;
    if (flags_) inputs.push_back(*flags_);
    std::set<std::pair<NodeId, bool>> listed;
    for (const auto& [id, layer] : layers_) {
      const Sizes& shape = ir_[id].shape();
      const bool skips_queries = contains(live->demands[id], tokens_.along(shape, shape.size() - 2));
      live->attention[id] = {layer.scores, tokens_.along(ir_[layer.scores].shape(), 0).sequence,
                             skips_queries};
      if (!listed.emplace(id_of(layer.margins), skips_queries).second) continue;
      const Sizes& stored = shape_of(layer.margins);
      inputs.push_back(layer.margins);
      integers.insert(integers.end(),
                      {identical(stored[0], 1) ? Size(0) : stored[1], identical(stored[1], 1) ? 0 : 1,
                       shape[shape.size() - 2], skips_queries});
    }
    for (const Sink& sink : sinks) {
      // Scores have their tokens last, and must stay within attention's kernel.
      if (sink.kind != Kind::keys && live->demands[sink.reader].empty() &&
          !identical(sink.axes.position.stride, 1))
        live->stored.push_back(ir_.base_of(ir_[sink.reader].inputs[sink.input]));
    }
    ir_.source = {};
    ir_.placement = {.side = ir_[layers_.begin()->first].placement.side};
    const Size size = runtime::TokenTable(tokens_.sequences, tokens_.length).size;
    live->table = id_of(host_call({"live_tokens", runtime::follow({"live_tokens"}), runtime::TokenSearch()},
                                  inputs, {i64, {size}}, {integers, 1, size}));
    return live;
  }

  void explain(const DemandAnalysis& analysis, bool is_used) {
    const std::vector<int32_t> uses = ir_.count_uses();
    int64_t matmuls = 0;
    int64_t skipping = 0;
    std::optional<NodeId> keeper;
    for (NodeId id = 0; id < std::ssize(analysis.demands); ++id) {
      if (uses[id] == 0 || !analysis.has_token_rows(id)) continue;
      ++matmuls;
      skipping += is_used && analysis.skips_rows(id) ? 1 : 0;
      if (!analysis.skips_rows(id)) keeper = analysis.kept_by[id];
    }
    if (matmuls == 0) return;
    std::string remark = fmt::format("padded rows are skipped in {} of {} matmuls", skipping, matmuls);
    if (keeper) {
      remark += *keeper < 0
                    ? ": an output holds the padded positions, which unread_padding would declare unread"
                    : fmt::format(": {} reads the padded positions", name_of(ir_, *keeper));
    }
    ir_.remarks.push_back(std::move(remark));
  }

  Ir& ir_;
  AfterMatmuls is_after_matmul_;
  TokenGrid tokens_;
  /// By the second matmul.
  std::map<NodeId, Layer> layers_;
  /// Both matmuls of each.
  std::set<NodeId> key_readers_;
  /// The tokens that the other sinks read: a range of positions in every sequence, and single ones.
  std::optional<std::pair<Size, Size>> sliced_;
  std::optional<Value> flags_;
};

}  // namespace

void skip_padding(Ir& ir, const IsWorthSkipping& is_worthwhile) {
  bool has_attention = false;
  for (NodeId id = 0; id < ir.size() && !has_attention; ++id)
    has_attention = has_margins(ir[id]) && is_worthwhile(ir[id]);
  if (!has_attention) return;
  const Trace trace(ir);
  PaddingSkipper(ir).run();
}

}  // namespace jitney::jit
