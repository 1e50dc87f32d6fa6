#include "runtime/cuda/device_executor.h"

#include <bit>
#include <utility>

#include "jitney/error.h"
#include "runtime/cuda/device_workspace.h"
#include "runtime/cuda/memory.h"
#include "runtime/step_runner.h"

namespace jitney::runtime::cuda {
namespace {

using Run = DevicePlan::Run;

/// Runs one plan once. The context is current, and the workspace locked.
class Execution {
 public:
  Execution(const Plan& plan, const Call& call, std::byte* memory, const DeviceCall& device_call)
      : plan_(plan),
        call_(call),
        host_arena_(memory),
        device_call_(device_call),
        workspace_(device_call.workspace),
        loaded_(workspace_.reserve(plan)),
        stream_(stream_of(call.limits)) {}

  void run() {
    workspace_.staging.reserve(workspace_.device(), host_bytes());
    try {
      run_steps();
      finish_work();
    } catch (const Error& error) {
      // A step of the host may have failed over what an earlier fault on the device left.
      workspace_.staging.drop_downloads();
      error.code() == ErrorCode::invalid_input ? finish_work() : workspace_.staging.wait(stream_);
      throw;
    } catch (...) {
      workspace_.staging.drop_downloads();
      workspace_.staging.wait(stream_);
      throw;
    }
    check_limits(call_.limits);  // the wait was most of the call
    read_times();
  }

 private:
  struct Place {
    std::byte* address;
    bool is_on_device;
  };
  struct Timing {
    size_t step;
    OwnedEvent start;
    OwnedEvent end;
  };

  Place place_of(const BufferRef& buffer) const {
    const auto at = [&](const void* base, bool is_on_device) {
      return Place{static_cast<std::byte*>(const_cast<void*>(base)) + buffer.offset, is_on_device};
    };
    const int index = buffer.index;
    switch (buffer.space) {
      case Space::device_arena: return at(workspace_.arena(), true);
      case Space::device_constant: return at(loaded_->constants[index].get(), true);
      case Space::input: return at(call_.inputs[index], device_call_.input_devices[index] != on_host);
      case Space::output: return at(call_.outputs[index], device_call_.output_devices[index] != on_host);
      case Space::constant: return at(plan_.constants[index].raw(), false);
      default: return at(host_arena_, false);
    }
  }

  /// What the copies of this call move to and from the host.
  int64_t host_bytes() const {
    int64_t bytes = sizeof fault_;
    for (const Run& run : plan_.device->runs()) {
      const Step& step = plan_.steps[run.begin];
      if (step.kind != StepKind::copy) continue;
      if (!place_of(step.buffers[0]).is_on_device || !place_of(step.buffers[1]).is_on_device)
        bytes += step.integers[0] + device_alignment;
    }
    return bytes;
  }

  void run_steps() {
    if (plan_.device->has_checks() && !workspace_.fault_is_clear) {
      check(driver().cuMemsetD8Async(address_of(workspace_.fault()), 0, sizeof fault_, stream_),
            "clear memory");
    }
    const std::vector<Run>& runs = plan_.device->runs();
    DeviceWorkspace::Replays& replays = workspace_.replays_of(loaded_);
    const bool is_timed = !call_.step_seconds.empty();
    if (!is_timed) ++replays.calls;
    // The first call lets libraries set themselves up. A capture that fails is tried ever more rarely.
    const bool captures = !is_timed && replays.calls > 1 && std::has_single_bit<uint64_t>(replays.calls);
    replays.graphs.resize(runs.size());
    for (size_t index = 0; index < runs.size(); ++index) {
      const Run& run = runs[index];
      const Step& first = plan_.steps[run.begin];
      check_limits(call_.limits);
      if (first.kind == StepKind::copy) {
        timed(run.begin, [&] { copy(first); });
      } else if (first.side == Side::host) {
        if (workspace_.staging.awaits_downloads()) finish_work();
        execute_steps({plan_, call_, host_arena_, run.begin, run.end});
      } else {
        OwnedGraph& graph = replays.graphs[index];
        if (captures && !graph) graph = capture(run);
        launch(run, is_timed ? nullptr : graph.get());
      }
    }
  }

  void copy(const Step& step) {
    const Place from = place_of(step.buffers[0]);
    const Place to = place_of(step.buffers[1]);
    const int64_t bytes = step.integers[0];
    if (!from.is_on_device) return workspace_.staging.upload(to.address, from.address, bytes, stream_);
    if (!to.is_on_device) return workspace_.staging.download(to.address, from.address, bytes, stream_);
    if (bytes > 0)
      check_copy(
          driver().cuMemcpyDtoDAsync(address_of(to.address), address_of(from.address), bytes, stream_));
  }

  void launch(const Run& run, ExecutableGraph graph) {
    if (plan_.device->has_checks()) {
      workspace_.fault_is_clear = false;
      may_have_faulted_ = true;
    }
    if (graph != nullptr) {
      check(driver().cuGraphLaunch(graph, stream_), "launch a graph");
      return device_call_.counters.add(Counter::graph_launches);
    }
    for (size_t step = run.begin; step < run.end; ++step) {
      check_limits(call_.limits);
      timed(step, [&] { enqueue(step, stream_); });
    }
  }

  void enqueue(size_t index, Stream stream) {
    const Step& step = plan_.steps[index];
    std::vector<void*>& pointers = workspace_.pointers;
    pointers.clear();
    if (step.host) {
      for (const BufferRef& buffer : step.buffers) pointers.push_back(place_of(buffer).address);
      return step.host->run({pointers, 0, step.host->tasks, call_.strings, stream});
    }
    if (step.grid.blocks == 0) return;
    std::vector<int64_t>& values = workspace_.values;
    values.assign({reinterpret_cast<int64_t>(workspace_.fault()), static_cast<int64_t>(index)});
    for (const BufferRef& buffer : step.buffers)
      values.push_back(reinterpret_cast<int64_t>(place_of(buffer).address));
    values.insert(values.end(), step.integers.begin(), step.integers.end());
    for (int64_t& value : values) pointers.push_back(&value);
    LaunchAttribute overlap{LaunchAttributeId::programmatic_stream_serialization, {1}};
    const LaunchConfig config{{static_cast<unsigned>(step.grid.blocks), 1, 1},
                              {static_cast<unsigned>(step.grid.threads), 1, 1},
                              static_cast<unsigned>(step.grid.shared_bytes),
                              stream,
                              &overlap,
                              loaded_->starts_early[index] ? 1U : 0U};
    const Status status =
        driver().cuLaunchKernelEx(&config, loaded_->functions[index], pointers.data(), nullptr);
    if (status != Status::success) check(status, "launch " + step.name());
  }

  /// Null if that fails, as when another thread synchronizes the context. A stream of its own keeps the
  /// capture apart from the default streams, and from all that other threads enqueue.
  OwnedGraph capture(const Run& run) {
    const Driver& api = driver();
    Stream stream = nullptr;
    if (api.cuStreamCreate(&stream, non_blocking_stream_flag) != Status::success) return {};
    const OwnedStream owner(stream, {workspace_.device()});
    if (api.cuStreamBeginCapture(stream, CaptureMode::this_thread) != Status::success) return {};
    bool is_complete = true;
    try {
      for (size_t step = run.begin; step < run.end; ++step) enqueue(step, stream);
    } catch (...) {
      is_complete = false;  // a failure that is not the capture's own comes again when the steps are launched
    }
    CapturedGraph captured = nullptr;
    if (api.cuStreamEndCapture(stream, &captured) != Status::success) return {};
    ExecutableGraph graph = nullptr;
    is_complete = is_complete && api.cuGraphInstantiateWithFlags(&graph, captured, 0) == Status::success;
    api.cuGraphDestroy(captured);
    return {is_complete ? graph : nullptr, {workspace_.device()}};
  }

  /// Waits for all that is enqueued, and throws if an index was out of range.
  void finish_work() {
    const bool reads_fault = std::exchange(may_have_faulted_, false);
    if (reads_fault) workspace_.staging.download(&fault_, workspace_.fault(), sizeof fault_, stream_);
    workspace_.staging.wait(stream_);
    if (!reads_fault) return;
    if (fault_.fault.check != 0) throw_index_fault(plan_.steps[fault_.step], fault_.fault);
    workspace_.fault_is_clear = true;
  }

  OwnedEvent record_event() const {
    Event event = nullptr;
    check(driver().cuEventCreate(&event, 0), "make an event");
    OwnedEvent owned(event, {workspace_.device()});
    check(driver().cuEventRecord(event, stream_), "record an event");
    return owned;
  }

  void timed(size_t step, const auto& work) {
    if (call_.step_seconds.empty()) return work();
    OwnedEvent start = record_event();
    work();
    timings_.push_back({step, std::move(start), record_event()});
  }

  void read_times() const {
    for (const auto& [step, start, end] : timings_) {
      float milliseconds = 0;
      check(driver().cuEventElapsedTime(&milliseconds, start.get(), end.get()), "read a step's time");
      call_.step_seconds[step] = milliseconds * 1e-3;
    }
  }

  const Plan& plan_;
  const Call& call_;
  std::byte* host_arena_;
  const DeviceCall& device_call_;
  DeviceWorkspace& workspace_;
  const std::shared_ptr<const LoadedPlan> loaded_;
  Stream stream_;
  bool may_have_faulted_ = false;
  DeviceFault fault_;
  std::vector<Timing> timings_;
};

}  // namespace

void execute(const Plan& plan, const Call& call, std::byte* memory, const DeviceCall& device_call) {
  const DeviceScope scope(device_call.workspace.device());
  const std::scoped_lock lock(device_call.workspace);
  Execution(plan, call, memory, device_call).run();
}

}  // namespace jitney::runtime::cuda
