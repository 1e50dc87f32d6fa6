"""What the snippets take for granted, and the few that are not run here.

One that no table names runs with the prelude of its language alone. `Snippet.matches` explains the keys.
"""

from dataclasses import dataclass

NOT_RUN = {
    ("README.md", "sh", "scripts/test"): "It is what runs the tests.",
    ("README.md", "cpp", "embed"): "test_readme.py runs it, with the real model.",
    ("tutorial.md", "sh", "scripts/setup"): "It builds Jitney. The tests install the build in the same way.",
    ("tutorial.md", "", "0 from disk"): "A report.",
    ("tutorial.md", "", "0 compiled"): "A report.",
    ("tutorial.md", "cpp", "int main"): "The snippet behind it builds and runs it.",
    ("architecture.md", "", "execute"): "A diagram.",
    ("comparing.md", "", "x jitney"): "A report.",
    ("translating.md", "python", "F.conv2d"): "Generated code.",
    ("translating.md", "python", "tf.nn.relu"): "Generated code.",
    ("cache.md", "dockerfile", "RUN"): "It needs Docker.",
    ("gpu.md", "sh", "gpu-package"): "It needs a real GPU.",
    ("operators.md", "sh", "differential"): "It takes 15 minutes; test_differential.py runs fewer graphs.",
    ("cli.md", "", "made up"): "It is output, which test_guidance.py checks.",
    ("java.md", "sh", "maven"): "It rebuilds the jars; tests/packaging/check installs them.",
    ("java.md", "sh", "SemanticSearch"): "test_minilm.py runs it, with the real model.",
    ("bundles.md", "c", "minilm_load"): "The snippet behind it builds and runs it.",
    ("python.md", "sh", "pip install"): "scripts/test --full runs tests/packaging/check-pip-install.",
    (
        "drop-in.md",
        "sh",
        "--target",
    ): "It installs packages; test_ort_wheel.py runs the wheel from such a folder.",
    ("releases.md", "sh", "scripts/release"): "scripts/test --full runs it, with the release toolchain.",
    ("frameworks.md", "python", "torch.compile"): "scripts/test --full runs it, in test_routes.py.",
    ("frameworks.md", "python", "torch.onnx"): "scripts/test --full runs it, in test_routes.py.",
    ("frameworks.md", "python", "tf2onnx"): "scripts/test --full runs it, in test_routes.py.",
}

# Of programs that the tutorials' own commands build and run.
EXCERPTS = {
    ("backends.md", "cpp", "const Offer"): "examples/backend/panels.cpp",
    ("backends.md", "cpp", ".packings"): "examples/backend/panels.cpp",
}

PRELUDES = {
    "cpp": """
        #include <jitney/jitney.h>
        #include <cassert>
        #include <iostream>
        namespace jt = jitney;
        using namespace std::chrono_literals;
        const jt::Graph model = jt::load("model.onnx");
        const jt::Tensor ids = jt::Tensor::of<int64_t>({101, 7592, 102}, {1, 3});
        const jt::Tensor mask = jt::Tensor::of<int64_t>({1, 1, 1}, {1, 3});
        const jt::Tensor matrix = jt::Tensor::of<float>({3, -3, 3, 0, 0, 8}, {2, 3});
        void find_medians(std::span<const jt::Tensor>, std::span<jt::Tensor> results) {
          std::fill_n(results[0].data<float>(), results[0].elements(), 0);
        }""",
    "c": """
        #include <assert.h>
        #include <jitney/jitney_c.h>
        #include <stdio.h>""",
    "java": """
        import dev.jitney.*;
        import java.nio.*;
        import java.nio.file.*;
        import java.time.*;
        import java.util.*;
        import java.util.concurrent.*;""",
    "python": """
        import jitney as jt
        import numpy as np
        ids, mask = np.load("ids.npy"), np.load("mask.npy")""",
    # Timing is cut short.
    "sh": """
        set -euo pipefail
        jitney() {
          case $1 in
            bench | compare) command jitney "$@" --seconds 0.01 ;;
            *) command jitney "$@" ;;
          esac
        }""",
    "cmake": """
        cmake_minimum_required(VERSION 3.25)
        project(snippet CXX)
        find_package(jitney REQUIRED)""",
}


@dataclass(frozen=True)
class Context:
    before: str = ""
    after: str = ""
    model: str = "encoder.onnx"  # the sample that is model.onnx
    needs_gpu: bool = False
    needs_x86: bool = False


CPP_TRACE = "jt::run(jt::graph([](jt::Value x) { const int64_t rows = 2, width = 3;"
JAVA_CALL = """
    Graph graph = Jitney.load(Path.of("scorer.onnx"));
    float[] features = new float[32];"""

CONTEXTS = {
    ("bundles.md", "sh", "jitney export"): Context(needs_x86=True),
    ("bundles.md", "cpp", "export_bundle"): Context(
        before="""
            const jt::Graph embed = model, rank = jt::graph([](jt::Value x) { return -x; });
            const jt::Tensor vectors = matrix;""",
        after='assert(jt::bundle_graphs("search").size() == 2);',
        model="lookup.onnx",
    ),
    ("bundles.md", "python", "jt.export"): Context(
        before="""
            model = embed = jt.load("model.onnx")
            rank = jt.graph(lambda x: -x)""",
        after='assert jt.bundle_graphs("search") == ["embed", "rank"]',
        model="lookup.onnx",
    ),
    ("bundles.md", "java", "new Export"): Context(
        before='Graph model = Jitney.load(Path.of("lookup.onnx"));',
        after='assert Jitney.bundleGraphs(Path.of("encoder.tar")).equals(List.of("encoder"));',
    ),
    ("bundles.md", "sh", "cc main.c"): Context(
        before="jitney export minilm.onnx -o minilm", after="./a.out", needs_x86=True
    ),
    ("c.md", "sh", "cc main.c"): Context(before="rm DIR", after="./a.out", model="scorer.onnx"),
    ("c.md", "c", "jitney_load"): Context(
        before="int main(void) {",
        after="""
              jitney_tensor* y;
              return jitney_tensor_list_get(outputs, 0, NULL, &y);
            }""",
        model="scorer.onnx",
    ),
    ("c.md", "c", "jitney_trace"): Context(
        after="""
            int main(void) {
              const float three = 3;
              jitney_graph* graph;
              jitney_tensor *x, *y;
              jitney_tensor_list *inputs, *outputs;
              jitney_tensor_info info;
              return make_graph(&graph) ||
                     jitney_tensor_copy(JITNEY_F32, NULL, 0, &three, sizeof three, &x) ||
                     jitney_tensor_list_create(&inputs) || jitney_tensor_list_add(inputs, NULL, x) ||
                     jitney_run(graph, inputs, NULL, &outputs) ||
                     jitney_tensor_list_get(outputs, 0, NULL, &y) ||
                     jitney_tensor_describe(y, &info) || *(const float*)info.data != 6;
            }"""
    ),
    ("comparing.md", "cmake", "jitney::testing"): Context(before="add_executable(my_tests main.c)"),
    ("comparing.md", "cpp", "find_difference"): Context(
        before="""
            const jt::Graph graph = jt::graph([](jt::Value x) { return -x; });
            const jt::Tensor expected = jt::Tensor::zeros(jt::f32, {2, 8});"""
    ),
    ("control-flow.md", "cpp", "while_loop"): Context(
        after="assert(jt::run(shrink, {matrix.reshaped({6})})[0].values<float>()[0] == 0.375F);"
    ),
    ("control-flow.md", "cpp", "jt::bind"): Context(
        after="assert(jt::run(vad_16k, {matrix})[0].values<float>()[1] == 3);"
    ),
    ("custom-operators.md", "cpp", "jt::compute"): Context(
        before=CPP_TRACE + "const jt::Value scale = jt::sum(x, 0); const float epsilon = 1e-5F; return",
        after="}), {matrix});",
    ),
    ("custom-operators.md", "cpp", "{rows}}});"): Context(
        before=CPP_TRACE + "return", after="}), {matrix});"
    ),
    ("custom-operators.md", "python", "jt.compute"): Context(
        before="def norm(x, scale, width=3): return \\",
        after="""
            x = np.float32([[3, -3, 3]])
            np.testing.assert_allclose(jt.run(jt.graph(norm), [x, x[0]])[0], [[3, 3, 3]], rtol=1e-6)""",
    ),
    ("custom-operators.md", "python", "jt.call_host"): Context(
        before="def median(x, rows=1): return \\",
        after="assert jt.run(jt.graph(median), np.float32([[1, 9, 2]]))[0] == 2",
    ),
    ("gpu.md", "cpp", "precision"): Context(after="assert(model.stats().device_steps > 0);", needs_gpu=True),
    ("gpu.md", "cpp", "to_device"): Context(
        before="""
            const jt::Graph model = jt::graph([](jt::Value x) { return -x; }, {.targets = {"cuda"}});
            const jt::Tensor host_tensor = matrix;
            void* const stream = nullptr;""",
        after="assert(y.device() == 0 && y.to_host().values<float>()[0] == -3);",
        needs_gpu=True,
    ),
    ("gpu.md", "cpp", "synchronize"): Context(
        before="void* const stream = nullptr;", after="assert(y.device() == 0);", needs_gpu=True
    ),
    ("gpu.md", "sh", "--emit"): Context(
        before="ln -s emitted kernels", after="ls kernels/*.cu kernels/*.cubin", needs_gpu=True
    ),
    ("inspecting.md", "python", "drop_log_of_exp"): Context(
        after="""
            there_and_back = jt.graph(lambda x: jt.log(jt.exp(x)), passes=[drop_log_of_exp])
            assert jt.run(there_and_back, 1000.0)[0] == 1000"""
    ),
    ("java.md", "java", "import dev"): Context(model="scorer.onnx"),
    ("java.md", "java", "runInto"): Context(before=JAVA_CALL),
    ("java.md", "java", "classify"): Context(
        before='Graph model = Jitney.load(Path.of("resnet.onnx"));',
        after="Jitney.run(classify, List.of(Tensor.of(DType.U8, new byte[48], 1, 4, 4, 3)));",
    ),
    # A busy machine may miss any deadline.
    ("java.md", "java", "registerOperator"): Context(),
    ("java.md", "java", "drop_abs"): Context(),
    ("java.md", "java", "runAsync"): Context(
        before=JAVA_CALL
        + """
            List<Tensor> inputs = List.of(Tensor.of(features, 1, 32));
            Executor executor = Runnable::run;
            Jitney.run(graph, inputs);
            try {""",
        after="} catch (JitneyException.Deadline missed) {}",
    ),
    ("java.md", "java", "toDevice"): Context(
        before='Path path = Path.of("scorer.onnx"); float[] values = new float[32];', needs_gpu=True
    ),
    ("python.md", "python", "def embed"): Context(after="assert vectors.shape == (1, 8)"),
    # PyTorch cannot use the stand-in driver, so Jitney's own device arrays play its tensors.
    ("python.md", "python", "device_outputs"): Context(
        before="""
            from unittest.mock import Mock
            torch = Mock(randn=lambda *shape, device: jt.to_device(np.ones(shape, np.float32)))
            torch.cuda.current_stream().cuda_stream = 0""",
        after="assert y.to_host().shape == (1, 1)",
        model="scorer.onnx",
        needs_gpu=True,
    ),
    ("serving.md", "cpp", "Cancellation"): Context(
        before="""
            const jt::Graph graph = model;
            const jt::Inputs inputs{ids, mask};
            jt::prepare(graph, inputs);
            try {""",
        after="} catch (const jt::Error& error) { assert(error.code() == jt::ErrorCode::deadline); }",
    ),
    ("state.md", "python", "argmax"): Context(after="assert state.length == 10"),
    ("state.md", "python", "prefill"): Context(after="assert state.length == 6"),
    ("targets.md", "cpp", "onednn"): Context(after="jt::run(model, {ids, mask});", needs_x86=True),
    ("targets.md", "sh", "cuda,cpu"): Context(needs_gpu=True),
    ("targets.md", "cpp", "cut_out"): Context(
        after="assert(block.outputs().size() == 1);", model="resnet.onnx"
    ),
    # Of the frameworks, only TensorRT has a stand-in.
    ("translating.md", "python", "import build"): Context(
        before="""
            import tensorrt_stand_in
            input_ids, attention_mask = ids, mask
            jt.translate(jt.load("model.onnx"), [ids, mask], "tensorrt", ".")
            stand_in = tensorrt_stand_in.installed()
            stand_in.__enter__()""",
        after="assert hidden.shape == (1, 3, 8)",
    ),
    ("tuning.md", "sh", "--tune"): Context(needs_x86=True),
    ("tutorial.md", "sh", "jitney inspect"): Context(after="ls out/last_hidden_state.npy", model="bert.onnx"),
    ("tutorial.md", "sh", "cache stats"): Context(
        before="""
            export JITNEY_CACHE_DIR=$PWD/cache
            jitney run model.onnx --shape sequence_length=3 | grep ', 0 from disk'
            {""",
        after="} | grep 'kernels: 0 compiled'",
        model="bert.onnx",
    ),
    ("tutorial.md", "python", "encoder.stats"): Context(
        before="""
            import os, subprocess
            from command import PROGRAMS
            os.environ["JITNEY_CACHE_DIR"] = os.path.abspath("cache")
            subprocess.check_call([PROGRAMS / "jitney", "run", "model.onnx", "--shape=sequence_length=3"])""",
        after="""
            assert hidden.shape == (1, 3, 384)
            assert (stats["plans_built"], stats["plan_hits"], stats["kernels_compiled"]) == (1, 2, 0)""",
        model="bert.onnx",
    ),
    ("tutorial.md", "sh", "main.cpp"): Context(after="./a.out | grep -F 'f32[1,3,384]'", model="bert.onnx"),
    ("tutorial.md", "python", "def embed"): Context(
        before='encoder = jt.load("model.onnx")', after="assert vectors.shape == (1, 384)", model="bert.onnx"
    ),
}
