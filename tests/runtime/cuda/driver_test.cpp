// The runtime's declarations against cuda.h, and the stand-in's own strictness.

#include "runtime/cuda/memory.h"
#include "tests/support/cuda_kernels.h"

#include <cuda.h>

namespace jitney::runtime::cuda {
namespace {

using testing::HasSubstr;

template <class T>
struct InHeader {
  using Type = T;
};
template <class T>
using Theirs = InHeader<T>::Type;
#define SAME(Ours, Header)                         \
  template <>                                      \
  struct InHeader<Ours> {                          \
    using Type = Header;                           \
    static_assert(sizeof(Ours) == sizeof(Header)); \
  };
SAME(Status, CUresult)
SAME(DeviceAttribute, CUdevice_attribute)
SAME(FunctionAttribute, CUfunction_attribute)
SAME(CaptureMode, CUstreamCaptureMode)
SAME(PointerAttribute, CUpointer_attribute)
SAME(KernelNodeParameters, CUDA_KERNEL_NODE_PARAMS)
SAME(LaunchAttribute, CUlaunchAttribute)
SAME(LaunchConfig, CUlaunchConfig)
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(offsetof(LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
static_assert(offsetof(KernelNodeParameters, parameters) == offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
template <class T>
struct InHeader<T*> {
  using Type = Theirs<T>*;
};
template <class T>
struct InHeader<const T> {
  using Type = const Theirs<T>;
};
template <class... Parameters>
struct InHeader<Status (*)(Parameters...)> {
  using Type = CUresult (*)(Theirs<Parameters>...);
};

#define TEXT(expanded) #expanded

TEST(CudaDeclarations, MatchTheToolkitsHeader) {
  // The header renames each function to its newest version. Drivers for CUDA 12.0 lack that of this one.
#define COMPARE(name, symbol, ...)                                                            \
  EXPECT_TRUE((std::is_same_v<Theirs<Status (*)(__VA_ARGS__)>, decltype(&::name)>)) << #name; \
  if (std::string_view(#name) != "cuEventElapsedTime") {                                      \
    EXPECT_STREQ(#symbol, TEXT(name));                                                        \
  }
  JITNEY_CUDA_DRIVER(COMPARE)
  const auto same = [](auto ours, auto theirs) { return static_cast<int>(ours) == static_cast<int>(theirs); };
  EXPECT_PRED2(same, Status::success, CUDA_SUCCESS);
  EXPECT_PRED2(same, Status::invalid_value, CUDA_ERROR_INVALID_VALUE);
  EXPECT_PRED2(same, Status::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_PRED2(same, Status::no_device, CUDA_ERROR_NO_DEVICE);
  EXPECT_PRED2(same, DeviceAttribute::capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_PRED2(same, DeviceAttribute::capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_PRED2(same, DeviceAttribute::multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_PRED2(same, PointerAttribute::device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
  EXPECT_PRED2(same, PointerAttribute::range_start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
  EXPECT_PRED2(same, PointerAttribute::range_bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
  EXPECT_PRED2(same, FunctionAttribute::max_dynamic_shared_bytes,
               CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_PRED2(same, CaptureMode::this_thread, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  EXPECT_PRED2(same, LaunchAttributeId::programmatic_stream_serialization,
               CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_PRED2(same, non_blocking_stream_flag, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(per_thread_stream, CU_STREAM_PER_THREAD);
}

// The header would rename these members of Driver.
#undef cuMemAlloc
#undef cuMemcpyDtoHAsync
#undef cuStreamBeginCapture

/// Two buffers of 1024 bytes, and a kernel to launch on them.
struct Bench {
  explicit Bench(const std::string& body, bool starts_early = false)
      : code(cuda_testing::cubin_of(body, architecture_of(0), "")), starts_early(starts_early) {}

  Status launch(unsigned blocks, unsigned threads, unsigned shared_bytes, const void* input) {
    const DeviceScope scope(0);
    std::array<const void*, 5> values = {nullptr, nullptr, input, out.get(), nullptr};
    std::vector<void*> parameters;
    for (const void*& value : values) parameters.push_back(static_cast<void*>(&value));
    LaunchAttribute overlap{LaunchAttributeId::programmatic_stream_serialization, {1}};
    const LaunchConfig config{{blocks, 1, 1}, {threads, 1, 1}, shared_bytes,
                              nullptr,        &overlap,        starts_early ? 1U : 0U};
    const Status status =
        driver().cuLaunchKernelEx(&config, code.function_on(0, "test", 0), parameters.data(), nullptr);
    return status != Status::success ? status : driver().cuStreamSynchronize(nullptr);
  }

  DeviceCode code;
  bool starts_early;
  std::shared_ptr<void> in = allocate_alone(0, 1024);
  std::shared_ptr<void> out = allocate_alone(0, 1024);
};

// On a real GPU this checks the prelude, and so that the stand-in's layouts are the hardware's.
TEST(CudaFragments, MultiplyAsMatrices) {
  std::vector<Float16> operands;  // a[16][16], then b[16][16]
  for (int i = 0; i < 512; ++i) operands.emplace_back(static_cast<float>(i * i % 13 - 6));
  std::vector<float> expected(128);
  for (int i = 0; i < 128 * 16; ++i) {
    const int row = i / 128, column = i / 16 % 8, k = i % 16;
    expected[row * 8 + column] += float(operands[row * 16 + k]) * float(operands[256 + k * 16 + column]);
  }
  Bench bench(R"(
    copy_async(shared + 16 * t, in + 16 * t, true);
    copy_async(shared + 512 + 16 * t, in + 512 + 16 * t, true);
    commit_copies();
    await_copies<0>();
    warp_barrier();
    u32 a0, a1, a2, a3, b0, b1, b2, b3;
    load_matrices(a0, a1, a2, a3, shared + t % 16 * 32 + t / 16 * 16);
    load_matrices_transposed(b0, b1, b2, b3, shared + 512 + t % 16 * 32 + t / 16 * 16);
    f32 d[8] = {};
    mma_f16(d[0], d[1], d[2], d[3], a0, a1, a2, a3, b0, b1, 0, 0, 0, 0);
    for (int k = t % 4; k < 16; k += 8) {
      const auto get = [&](int index) { return f32_to_tf32(f16_to_f32(at(u16, in, index))); };
      const int a = t / 4 * 16 + k, b = 256 + k * 16 + t / 4;
      mma_tf32(d[4], d[5], d[6], d[7], get(a), get(a + 128), get(a + 4), get(a + 132), get(b), get(b + 64),
               d[4], d[5], d[6], d[7]);
    }
    for (int i = 0; i < 8; ++i) at(f32, out, i / 2 * 64 + 2 * t + i % 2) = d[i];)");
  copy(bench.in.get(), 0, operands.data(), on_host, 1024);
  ASSERT_EQ(bench.launch(1, 32, 1024, bench.in.get()), Status::success);
  std::vector<float> products(256);
  copy(products.data(), on_host, bench.out.get(), 0, 1024);
  EXPECT_THAT(std::span(products).first(128), testing::ElementsAreArray(expected));
  EXPECT_THAT(std::span(products).last(128), testing::ElementsAreArray(expected));
}

TEST(CudaStandIn, NamesEachKindOfFault) {
  REQUIRE_STAND_IN();
  const std::pair<std::string, std::string> cases[] = {
      {"at(i32, out, 193 + t) = 1;", "thread 63: a store of 4 bytes at offset 1024, out of bounds"},
      {"at(i32, out, t) = at(i32, in, t - 1);", "thread 0: a load of 4 bytes at offset -4, out of bounds"},
      {"at(i64, out + 4, t) = 1;", "a misaligned store of 8 bytes"},
      {"at(i32, shared, 193 + t) = 1;", "out of bounds of 1024 bytes of shared memory"},
      {"if (t < 32) barrier();", "divergent"},
      {"if (t != 5) at(u32, out, t) = shuffle_xor(t, 1);", "thread 5: divergent: it has exited"},
      {"at(i32, shared, t) = t; warp_barrier(); at(i32, out, t) = at(i32, shared, t ^ 32);",
       "without a barrier"},
      {"at(i32, shared, t) = t; barrier(); at(i32, shared, t) = at(i32, shared, t ^ 1);",
       "without a barrier"},
      {"copy_async(shared + 16 * t, in, true); commit_copies(); await_copies<1>(); barrier();"
       "at(i32, out, t) = at(i32, shared, 0);",
       "before its asynchronous copy is awaited"},
      {"copy_async(shared + 16 * t, in + 8, true);", "a misaligned load of 16 bytes"},
      {"u32 m; load_matrices(m, m, m, m, shared + 8);", "a misaligned load of 16 bytes"},
      {"await_barrier(shared, 0);", "a barrier that is not initialized"},
      {"if (t == 0) init_barriers(shared, 1); barrier(); await_barrier(shared, 0);", "an endless wait"},
      {"if (t == 0) { init_barriers(shared, 1); copy_bulk(shared + 16, in, 32, shared); } barrier();"
       "at(i32, out, t) = at(i32, shared, 4);",
       "before its asynchronous copy is awaited"}};
  for (const auto& [body, cause] : cases) {
    Bench bench(body);
    EXPECT_EQ(static_cast<int>(bench.launch(1, 64, 1024, bench.in.get())), CUDA_ERROR_ILLEGAL_ADDRESS)
        << body;
    EXPECT_THAT(process::failure_of([] { allocate_alone(0, 1); }), HasSubstr("ILLEGAL_ADDRESS"));
    EXPECT_THAT(STAND_IN(take_fault)(), testing::AllOf(HasSubstr("kernel test"), HasSubstr(cause))) << body;
  }
}

TEST(CudaStandIn, KernelThatStartsEarlyOnlyReadsConstants) {
  REQUIRE_STAND_IN();
  const std::pair<std::string, std::string> cases[] = {
      {"const i32 x = at(i32, in, t); await_earlier_kernels(); at(i32, out, t) = x;", ""},
      {"const i32 x = at(i32, out, t); await_earlier_kernels(); at(i32, out, t) = x;",
       "a read of what kernels write"},
      {"at(i32, out, t) = 1; await_earlier_kernels();", "a write before the wait"},
      {"if (t > 0) await_earlier_kernels();", "an exit without the wait"}};
  for (const auto& [body, cause] : cases) {
    Bench bench(body, true);
    EXPECT_EQ(bench.launch(2, 64, 0, bench.in.get()) == Status::success, cause.empty()) << body;
    EXPECT_THAT(STAND_IN(take_fault)(), HasSubstr(cause)) << body;
  }
}

TEST(CudaStandIn, RefusesBadLaunchesAndPointers) {
  REQUIRE_STAND_IN();
  Bench bench("at(i32, out, t) = at(i32, in, 0) & at(i32, shared, 0);");
  EXPECT_EQ(bench.launch(0, 64, 4, bench.in.get()), Status::invalid_value);
  EXPECT_EQ(bench.launch(1, 96, 4, bench.in.get()), Status::invalid_value);
  EXPECT_EQ(bench.launch(1, 64, 48 * 1024 + 1, bench.in.get()), Status::invalid_value);
  ASSERT_EQ(bench.launch(1, 64, 4, bench.in.get()), Status::success);
  int fresh = 0;
  copy(&fresh, on_host, bench.out.get(), 0, sizeof fresh);
  EXPECT_EQ(fresh, -1) << "memory starts as poison";

  bench.launch(1, 64, 4, &fresh);
  EXPECT_THAT(STAND_IN(take_fault)(), HasSubstr("not a device address"));
  bench.launch(1, 64, 4, allocate_alone(1, 4).get());
  EXPECT_THAT(STAND_IN(take_fault)(), HasSubstr("another GPU"));
  const void* freed = bench.in.get();
  bench.in.reset();
  bench.launch(1, 64, 4, freed);
  EXPECT_THAT(STAND_IN(take_fault)(), HasSubstr("has been freed"));
  EXPECT_THAT(process::failure_of([&] { bench.code.function_on(1, "test", 0); }),
              HasSubstr("NO_BINARY_FOR_GPU"));
  EXPECT_NE(process::wait_for(
                process::start_child([&] { return *static_cast<volatile char*>(bench.out.get()) != 1; })),
            0);
}

TEST(CudaStandIn, NeedsAContextAndDefersWork) {
  REQUIRE_STAND_IN();
  const Driver& api = driver();
  const std::shared_ptr<void> memory = allocate_alone(0, 4);
  const Address address = address_of(memory.get());
  Address other = 0;
  EXPECT_EQ(static_cast<int>(api.cuMemAlloc(&other, 4)), CUDA_ERROR_INVALID_CONTEXT);
  const DeviceScope scope(0);
  EXPECT_EQ(api.cuMemAlloc(&other, 0), Status::invalid_value);
  EXPECT_EQ(api.cuMemsetD8Async(address, 1, 5, nullptr), Status::invalid_value);

  char byte = 0;
  api.cuMemsetD8Async(address, 7, 4, nullptr);
  api.cuMemcpyDtoHAsync(&byte, address, 1, nullptr);
  EXPECT_EQ(byte, 0);
  api.cuStreamSynchronize(nullptr);
  EXPECT_EQ(byte, 7);

  EXPECT_EQ(static_cast<int>(api.cuStreamBeginCapture(nullptr, CaptureMode::this_thread)),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  const std::function<Status()> forbidden[] = {[&] { return api.cuMemAlloc(&other, 4); },
                                               [&] { return api.cuStreamSynchronize(per_thread_stream); },
                                               [&] { return api.cuMemsetD8Async(address, 1, 4, nullptr); }};
  for (const auto& call : forbidden) {
    ASSERT_EQ(api.cuStreamBeginCapture(per_thread_stream, CaptureMode::this_thread), Status::success);
    EXPECT_NE(call(), Status::success);
    CapturedGraph graph = nullptr;
    EXPECT_EQ(static_cast<int>(api.cuStreamEndCapture(per_thread_stream, &graph)),
              CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

}  // namespace
}  // namespace jitney::runtime::cuda
