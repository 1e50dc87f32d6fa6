#include "twins.h"

#include <cmath>
#include <random>

#include "jitney/jitney.h"
#include "refuse.h"

namespace jitney::bench {
namespace {

/// Makes weights that keep activations near unit size, so that no time goes on denormals or infinities.
class Initializer {
 public:
  Tensor uniform(const Shape& shape, float low, float high) {
    Tensor tensor = Tensor::uninitialized(f32, shape);
    std::uniform_real_distribution<float> distribution(low, high);
    std::generate_n(tensor.data<float>(), tensor.elements(), [&] { return distribution(random_); });
    return tensor;
  }
  Tensor weight(const Shape& shape) {
    const float bound = std::sqrt(3 * static_cast<float>(shape[0]) / static_cast<float>(shape.elements()));
    return uniform(shape, -bound, bound);
  }
  Tensor bias(int64_t size) { return uniform({size}, -0.1F, 0.1F); }
  Tensor scale(int64_t size) { return uniform({size}, 0.5F, 1.5F); }

 private:
  std::minstd_rand random_{std::random_device()()};
};

using Layer = std::function<Value(Value)>;

Layer dense(Initializer& make, int64_t in, int64_t out) {
  return
      [weight = make.weight({out, in}), bias = make.bias(out)](Value x) { return linear(x, weight, bias); };
}

Layer norm(Initializer& make, int64_t width) {
  return [scale = make.scale(width), bias = make.bias(width)](Value x) {
    return layer_norm(x, scale, bias, 1e-12);
  };
}

auto encoder_layer(Initializer& make, int64_t width, int64_t heads) {
  return [=, query = dense(make, width, width), key = dense(make, width, width),
          value = dense(make, width, width), project = dense(make, width, width),
          first_norm = norm(make, width), widen = dense(make, width, 4 * width),
          narrow = dense(make, 4 * width, width), second_norm = norm(make, width)](Value x, Value mask) {
    const auto by_head = [&](Value y) {
      return swap_axes(reshape(y, {x.size(0), x.size(1), heads, -1}), 1, 2);
    };
    const Value mixed = attention(by_head(query(x)), by_head(key(x)), by_head(value(x)), {.mask = mask});
    x = first_norm(x + project(reshape(swap_axes(mixed, 1, 2), x.shape())));
    return second_norm(x + narrow(gelu(widen(x))));
  };
}

Graph transformer(const Options& options) {
  constexpr int64_t vocabulary = 30522;
  constexpr int64_t longest = 512;
  constexpr int64_t width = 384;
  constexpr int64_t heads = 12;
  constexpr size_t depth = 6;

  Initializer make;
  const Tensor words = make.weight({vocabulary, width});
  const Tensor positions = make.weight({longest, width});
  const Tensor segment = make.bias(width);
  const Layer embedding_norm = norm(make, width);
  std::vector<std::function<Value(Value, Value)>> layers(depth);
  for (auto& layer : layers) layer = encoder_layer(make, width, heads);

  const auto function = [=](const std::vector<Value>& inputs) {
    const Value ids = inputs[0];
    const Value visible = unsqueeze(inputs[1] != 0, {1, 2});
    Value x = embedding_norm(take(words, ids) + segment + slice(positions, 0, 0, ids.size(1)));
    for (const auto& layer : layers) x = layer(x, visible);
    return std::vector{x};
  };
  return graph({"input_ids", "attention_mask"}, function, options);
}

Layer normed_conv(Initializer& make, int64_t in, int64_t out, int64_t window, int64_t stride = 1) {
  return [=, weight = make.weight({out, in, window, window}), scale = make.scale(out), bias = make.bias(out),
          centre = make.bias(out), spread = make.scale(out)](Value x) {
    return batch_norm(conv(x, weight, {}, {.strides = {stride}, .padding = {window / 2}}), scale, bias,
                      centre, spread);
  };
}

Layer bottleneck(Initializer& make, int64_t in, int64_t inner, int64_t stride) {
  const int64_t out = 4 * inner;
  const Layer shortcut = in == out ? Layer(std::identity()) : normed_conv(make, in, out, 1, stride);
  return [=, narrow = normed_conv(make, in, inner, 1), filter = normed_conv(make, inner, inner, 3, stride),
          widen = normed_conv(make, inner, out, 1)](Value x) {
    return relu(widen(relu(filter(relu(narrow(x))))) + shortcut(x));
  };
}

Graph residual_network(const Options& options) {
  Initializer make;
  int64_t channels = 64;
  const Layer stem = normed_conv(make, 3, channels, 7, 2);
  std::vector<Layer> blocks;
  int64_t inner = channels;
  for (const int count : {3, 4, 6, 3}) {
    for (int block = 0; block < count; ++block) {
      blocks.push_back(bottleneck(make, channels, inner, block == 0 && !blocks.empty() ? 2 : 1));
      channels = 4 * inner;
    }
    inner *= 2;
  }
  const Layer classify = dense(make, channels, 1000);

  const auto function = [=](const std::vector<Value>& inputs) {
    Value x = max_pool(relu(stem(inputs[0])), {3, 3}, {.strides = {2}, .padding = {1}});
    for (const Layer& block : blocks) x = block(x);
    return std::vector{classify(mean(x, {2, 3}))};
  };
  return graph({"x"}, function, options);
}

}  // namespace

Graph make_twin(std::string_view model, const Options& options) {
  if (model == "minilm") return transformer(options);
  if (model == "resnet50") return residual_network(options);
  cli::refuse("there is no twin of {}", model);
}

}  // namespace jitney::bench
