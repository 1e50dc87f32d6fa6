#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The options of a graph (`Options`) and of a single call (`RunOptions`).

namespace jitney {

class Backend;
class Instrument;
class Pass;

enum class Specialize {
  /// Sizes are passed at launch, so that a new shape rarely compiles anything.
  automatic,
  /// Every size is baked into the kernels. The results have the same bits.
  exact,
};

/// What a call may do for shapes that have no plan yet. A refusal is `not_prepared`; `prepare` is exempt.
enum class Strict { off, no_compile, no_trace };

/// A range of a model's nodes that one target has to run.
struct Pin {
  /// The first and the last node, in the model's order: each a node's name, or else its index in decimal.
  std::string first;
  std::string last;
  /// The kind of one of the targets.
  std::string target;
};

/// How a graph is compiled and run. An option set here wins over its environment variable.
struct Options {
  /// The most threads that one call uses. 0: JITNEY_THREADS, or the CPUs that the process may use.
  int threads = 0;
  /// In order of preference; see TargetList. "cpu" may name a level: x86-64, x86-64-v3, x86-64-v4 or neon,
  /// or else JITNEY_CPU's or the host's. "cuda" may name an architecture, such as sm_90, or else the
  /// device's.
  std::vector<std::string> targets = {"cpu"};
  /// "f32" computes in the graph's own types. "bf16" and "int8", and on a GPU "tf32" and "f16", let the
  /// operands of f32 matmuls and convolutions be rounded to that type. All else stays in f32.
  std::string precision = "f32";
  Specialize specialize = Specialize::automatic;
  Strict strict = Strict::off;
  /// How many plans stay in memory; the least recently used is evicted first. Prepared plans are pinned and
  /// not counted.
  int max_plans = 256;
  /// The bytes that one call may take for its outputs and for all that it computes on the way; weights come
  /// on top. Past it the call is `out_of_memory`. 0: the machine's memory, or the container's.
  int64_t max_memory = 0;
  /// The most loop iterations in one call, over all loops. A branch on data counts as one, and an unrolled
  /// loop as none. Past it the call is `unsupported`. 0: no limit.
  int64_t max_loop_trips = 0;

  /// Whether kernels are read from and written to disk. JITNEY_CACHE_DIR=off switches that off too.
  bool disk_cache = true;
  /// Empty: JITNEY_CACHE_DIR, or jitney/ in the XDG cache folder.
  std::filesystem::path cache_dir = {};
  /// Read-only caches that are searched after `cache_dir`. Empty: JITNEY_CACHE_LAYERS, split at colons.
  std::vector<std::filesystem::path> cache_layers = {};
  /// Bytes on disk. 0: JITNEY_CACHE_LIMIT, or 256 MiB.
  int64_t cache_limit = 0;
  /// Entries on disk.
  int64_t cache_max_entries = 20000;

  /// Names from `pass_names()` to leave out.
  std::vector<std::string> disabled_passes = {};
  /// Receives each stage of a plan's construction as text: "trace", each pass, each "kernel", and "plan".
  std::function<void(std::string_view stage, std::string_view text)> observer = {};
  /// Receives, on any thread, why a call traced or compiled (topic "cache"), why a target is left out
  /// ("targets"), what the tuner timed ("tune"), and warnings ("warning"). Without it, the topics that
  /// JITNEY_LOG lists go to standard error.
  std::function<void(std::string_view topic, std::string_view message)> log = {};

  /// The number of the GPU that the target "cuda" uses.
  int device = 0;
  /// A folder that receives the .cu and .cubin of every GPU kernel of each new plan. Empty: JITNEY_EMIT_DIR.
  std::filesystem::path emit_dir = {};

  std::vector<Pin> pins = {};
  /// Additional kinds of target: back ends in this program, and plug-in libraries that each hold one.
  std::vector<std::shared_ptr<const Backend>> backends = {};
  std::vector<std::filesystem::path> plugins = {};

  /// Whether each new plan times what the targets offer, and chooses the fastest partition of the graph.
  bool tune = false;
  /// The time that tuning one plan may take.
  double tune_seconds = 60;
  /// Timings that tuning adds to, and that plans follow with or without `tune`.
  std::filesystem::path tuning_file = {};

  /// Called before and after each pass.
  std::vector<std::shared_ptr<Instrument>> instruments = {};
  /// The user's own passes.
  std::vector<std::shared_ptr<const Pass>> passes = {};

  /// Seeds a model's random operators that have no `seed` of their own. Negative: each load draws other
  /// numbers.
  int64_t seed = -1;

  /// Declares that nobody reads the outputs at padded positions, which are those that self-attention's mask
  /// shuts. They come back as zeros, and are not computed.
  bool unread_padding = false;

  /// Lets a call that has a `stream`, and whose outputs stay on the GPU, return once its work is enqueued.
  /// See `synchronize`.
  bool asynchronous = false;
};

/// Stops the calls that were given it, from any thread. Copies share one flag.
class Cancellation {
 public:
  void cancel() const { flag_->store(true); }
  bool cancelled() const { return flag_->load(); }

 private:
  std::shared_ptr<std::atomic<bool>> flag_ = std::make_shared<std::atomic<bool>>(false);
};

/// Limits on one call. It ends with `cancelled` or `deadline` once the work in hand is done.
struct RunOptions {
  std::optional<Cancellation> cancellation = {};
  std::optional<std::chrono::steady_clock::time_point> deadline = {};
  /// A CUstream on which the GPU's work is ordered. None: the calling thread's default stream. Unless the
  /// graph is `asynchronous`, the call returns when its work is done.
  std::optional<void*> stream = {};
  /// Whether `run` leaves its outputs on the graph's GPU.
  bool device_outputs = false;
};

}  // namespace jitney
