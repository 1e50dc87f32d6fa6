#pragma once

#include <string>
#include <variant>

#include "kernels/ir/spec.h"

// The specs of the GPU's kernel families. They share expressions and accesses (kernels/ir/spec.h) with the
// CPU's, but have their own schedules. A thread's vector has `lanes` elements, which divides the extent of
// the loop that they lie along.
namespace jitney::kernels::cuda {

inline constexpr int warp_size = 32;
/// What one asynchronous copy moves.
inline constexpr int copy_bytes = 16;
/// The lanes of a warp that hold one row of a tensor core's accumulators.
inline constexpr int lanes_per_row = 4;

/// Hopper's warpgroup instructions (`wgmma`) exist in no other generation.
inline constexpr int architecture_with_warpgroups = 90;
/// The rows that one warpgroup multiplies.
inline constexpr int warpgroup_rows = 64;
/// The K of its operands' tiles. Piece p of 16 bytes of row r lies at p ^ (r % 8), which spreads a column
/// over the banks.
inline constexpr int swizzled_row_bytes = 128;
/// Its weights are packed in multiples of this many columns.
inline constexpr int weight_tile_columns = 32;

/// Maps, rows and scans. The loops are the parallel ones, then the reduced ones.
struct LoopsSpec {
  std::vector<Int> extents;
  int32_t parallel_loops = 0;
  int32_t lanes = 1;
  /// Whether the lanes, and neighbouring threads, lie along the last reduced loop and not the last parallel
  /// one.
  bool lanes_are_reduced = false;
  /// The threads that share a row: a power of two.
  int32_t group = 1;
  /// How many vectors of its row a thread holds in registers. With 0, each pass reads the row again.
  int32_t pieces = 0;
  /// Whether a thread adds up so many f32 terms that it has to do so in f64.
  bool accumulates_in_f64 = false;
  Expression expression;
  Access result;
  /// An i64 for each row, which is 0 if the row is not needed. Only for rows that take whole warps.
  std::optional<Access> live = {};

  auto fields() const {
    return std::tie(extents, parallel_loops, lanes, lanes_are_reduced, group, pieces, accumulates_in_f64,
                    expression, result, live);
  }
};

/// The instructions that multiply: ordinary ones, or tensor cores on tf32, on 16-bit operands or on bytes.
enum class Engine : uint8_t { scalar, tf32, half, bytes };

/// From this architecture on, a few blocks can run as a cluster, and write to each other's shared memory.
inline constexpr int first_with_clusters = 90;
inline constexpr int largest_cluster = 8;

/// How a tile of an operand gets into shared memory: in asynchronous copies of 16 bytes along its rows, or
/// element by element with neighbouring threads along its rows or along its columns.
enum class Fetch : uint8_t { copies, along_rows, along_columns };

/// The GEMM tile that one block computes, and how its warps divide it.
struct GemmTile {
  int32_t rows = 0;
  int32_t columns = 0;
  /// The K of one pipeline stage.
  int32_t depth = 0;
  int32_t stages = 0;
  int32_t row_warps = 1;
  int32_t column_warps = 1;
  int32_t depth_warps = 1;
  /// Split K: the blocks of a cluster that divide the depth. A power of two.
  int32_t depth_blocks = 1;
  /// How many blocks the registers of a multiprocessor have to hold.
  int32_t resident_blocks = 1;

  int threads() const { return row_warps * column_warps * depth_warps * warp_size; }
  auto fields() const {
    return std::tie(rows, columns, depth, stages, row_warps, column_warps, depth_warps, depth_blocks,
                    resident_blocks);
  }
};

/// The neighbouring columns of the result that a lane of a warpgroup holds, given the epilogue's lanes. The
/// weight is packed to match.
constexpr int column_run(int lanes) { return lanes > 2 ? lanes : 2; }

/// A convolution's padding: the operand is zero unless `offset` plus the counters times `steps` is in [0,
/// size).
struct Guard {
  Int offset;
  std::vector<Int> steps;
  Int size;

  auto fields() const { return std::tie(offset, steps, size); }
};

/// Bytes from the start of a buffer that a kernel's blocks together ask the L2 cache for. Their number is
/// always passed at launch.
struct Prefetch {
  int32_t buffer = 0;
  Int bytes;

  auto fields() const { return std::tie(buffer, bytes); }
};

/// The GEMM kernel, for matmuls and for convolutions through an implicit im2col view. The loops are the batch
/// loops, the row loops, the column loop and the depth loops. `right` has one step for the whole depth, in
/// the last place.
struct GemmSpec {
  DType dtype = f32;
  Engine engine = Engine::scalar;
  /// Whether warpgroups multiply. `right` is then the start of a weight in tiles, and has no steps.
  bool uses_warpgroups = false;
  GemmTile tile;
  std::vector<Int> batch_extents;
  std::vector<Int> row_extents;
  Int columns;
  std::vector<Int> depth_extents;
  Access left;
  std::vector<Guard> guards;
  Fetch left_fetch = Fetch::copies;
  Access right;
  /// Whether a row of the right tile is a column of the result.
  bool right_is_transposed = false;
  Fetch right_fetch = Fetch::copies;
  /// If `right` is quantized, it is dequantized on its way into shared memory.
  /// `right` and its accesses then have two steps: along K (in bytes for `right`, and in blocks for the
  /// others), and along the columns. The first step of `right` is 1.
  std::optional<QuantizedWeight> quantization;
  std::optional<Prefetch> prefetch;
  int32_t lanes = 1;
  Expression epilogue;
  Access result;
  /// If only some rows are computed, the buffer that holds their count and then their numbers, as i64. Tiles
  /// are filled from that list, and the blocks beyond it do nothing.
  std::optional<int32_t> live_rows;

  auto fields() const {
    return std::tie(dtype, engine, uses_warpgroups, tile, batch_extents, row_extents, columns, depth_extents,
                    left, guards, left_fetch, right, right_is_transposed, right_fetch, quantization, prefetch,
                    lanes, epilogue, result, live_rows);
  }
};

/// Fused attention: softmax(scores(query x key)) x value, a tile of keys at a time. The loops are the batch
/// loops, then query, key, depth and value.
struct AttentionSpec {
  Engine engine = Engine::scalar;
  std::vector<Int> batch_extents;
  Int queries;
  Int keys;
  int32_t depth = 0;
  int32_t value_size = 0;
  /// Whether a block's warps share 16 queries and divide the keys, which makes four times as many blocks.
  bool divides_keys = false;
  /// Split KV: the blocks of a cluster that divide the keys further. A power of two.
  int32_t key_blocks = 1;
  Access query;
  Access key;
  Access value;
  /// For query, key and value.
  std::array<Fetch, 3> fetches{};
  Expression scores;
  /// Whether a row whose softmax is NaN gives 0.
  bool zeroes_nan = false;
  int32_t lanes = 1;
  /// f32, f16 or bf16.
  Access result;
  /// Each query has two u32: how many keys have no weight at the start and at the end.
  std::optional<Access> zero_margins = {};
  /// With margins: two i64, the first key that may be read and the end of those. Other keys hold anything.
  std::optional<Access> spans = {};
  /// Whether only the queries in that span are needed.
  bool skips_queries = false;

  auto fields() const {
    return std::tie(engine, batch_extents, queries, keys, depth, value_size, divides_keys, key_blocks, query,
                    key, value, fetches, scores, zeroes_nan, lanes, result, zero_margins, spans,
                    skips_queries);
  }
};

/// The largest depth and value size whose tiles fit registers and shared memory.
inline constexpr int widest_head = 128;
inline constexpr int widest_divided_head_bytes = 256;

/// How many keys a block takes at a time.
int keys_per_step(const AttentionSpec& spec);

/// A depthwise convolution. The filters are laid out as [y][x][channel]. A thread computes a vector of one
/// pixel's channels.
struct DepthwiseSpec {
  ImageSpec image;
  Int images;
  int32_t lanes = 1;
  /// Along y and x.
  std::array<int32_t, 2> window{};
  std::array<Int, 2> strides;
  std::array<Int, 2> dilations;

  auto fields() const { return std::tie(image, images, lanes, window, strides, dilations); }
};

/// A scatter: combines rows of buffer 1 into those rows of buffer 2 that buffer 0 lists. If `is_sorted`,
/// buffer 3 has the positions of that list in stable order, and a thread makes all the updates of one
/// element. Otherwise a thread makes all those of one column.
struct ScatterSpec {
  DType dtype = f32;
  /// `select` replaces.
  ScalarOp op = ScalarOp::select;
  bool is_sorted = false;
  Int rows;
  Int width;

  auto fields() const { return std::tie(dtype, op, is_sorted, rows, width); }
};

/// One pass of a stable merge sort of the rows of buffer 0. It writes sorted runs of positions to buffer 1,
/// keeping only the first `count` of each. The first pass sorts runs of `capacity`; a later one merges pairs
/// of buffer 2's runs.
struct SortSpec {
  /// u32 or u64.
  DType dtype = u32;
  /// 0 for a merge.
  int32_t capacity = 0;
  /// The length of the runs to merge: a power of two.
  Int run;
  Int rows;
  Int length;
  Int count;
  /// The distance between the rows of buffer 1.
  Int pitch;

  auto fields() const { return std::tie(dtype, capacity, run, rows, length, count, pitch); }
};

/// One of the kernels that write the table of runtime/host/live_tokens.h.
struct LiveTokensSpec {
  /// The lists and the flags are made from the spans.
  enum class Part : uint8_t { spans, lists };

  /// One attention's numbers of shut keys at the start and at the end. The steps count such pairs.
  struct Margins {
    int32_t buffer = 0;
    Int sequence_step;
    Int query_step;
    Int queries;
    /// Whether the queries are the tokens themselves, so that only the live ones count.
    bool are_of_tokens = false;

    auto fields() const { return std::tie(buffer, sequence_step, query_step, queries, are_of_tokens); }
  };

  Part part = Part::spans;
  Int sequences;
  Int length;
  /// The positions that are read in every sequence.
  Int first_read;
  Int end_read;
  /// The buffer that marks more tokens as read.
  std::optional<int32_t> flags;
  std::vector<Margins> margins;
  int32_t table = 0;

  auto fields() const {
    return std::tie(part, sequences, length, first_read, end_read, flags, margins, table);
  }
};

/// The buffers that no kernel writes, one bit for each.
struct Constants {
  uint32_t buffers = 0;

  bool include(const Access& access) const { return (buffers >> access.buffer & 1) != 0; }
  auto fields() const { return std::tie(buffers); }
};

struct Spec {
  std::variant<LoopsSpec, GemmSpec, AttentionSpec, DepthwiseSpec, ScatterSpec, SortSpec, LiveTokensSpec>
      family;
  int32_t buffers = 0;
  int32_t integers = 0;
  /// Whether some count or offset needs more than 32 bits.
  bool is_wide = false;
  Constants constants;

  auto fields() const { return std::tie(family, buffers, integers, is_wide, constants); }
};

}  // namespace jitney::kernels::cuda
