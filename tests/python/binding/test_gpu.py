"""Device arrays, through the stand-in driver. A process can only be pointed to it as it starts."""

import pytest
from command import PROGRAMS, Classifier, jitney
from graphs import run_script

LIBRARY_PATH = PROGRAMS.parent / "cuda_stand_in" / "library_path"


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    if not LIBRARY_PATH.exists():
        pytest.skip("the build has no stand-in driver; see scripts/setup --cuda")
    monkeypatch.setenv("LD_LIBRARY_PATH", LIBRARY_PATH.read_text())
    monkeypatch.setenv("JITNEY_EMIT_DIR", str(tmp_path / "emitted"))


def test_device_arrays_go_in_and_out(stand_in):
    script = """
        import jitney as jt, numpy as np, pytest
        weight = jt.to_device(np.float32([1, 10]), 1)
        graph = jt.graph(lambda x: x * weight, targets=["cuda"], device=1)
        y = jt.run(graph, np.float32([2, 3]), device_outputs=True)[0]
        print(y, y.__dlpack_device__())

        class Foreign:
            __dlpack_device__ = y.__dlpack_device__
            def __dlpack__(self, stream):
                print("stream", stream)
                return y.__dlpack__(stream=stream)

        jt.run(graph, Foreign(), out=y)
        print(jt.run(graph, Foreign(), stream=2)[0], y.to_host(), graph.stats()["graph_launches"])
        with pytest.raises(jt.InvalidInputError, match="on GPU 1"):
            np.asarray(y)
        with pytest.raises(jt.InvalidInputError, match="handle of a CUDA stream"):
            jt.run(graph, y, stream="default")"""
    assert run_script(script).splitlines() == [
        "DeviceArray(shape=(2,), dtype=float32, device=1) (2, 1)",
        "stream 1",
        "stream 2",
        "[2.e+00 3.e+03] [  2. 300.] 2",
    ]


def test_the_outputs_of_asynchronous_calls_are_waited_for_when_they_are_read(stand_in):
    script = """
        import jitney as jt, numpy as np, pytest
        table = np.float32([5, 7])
        graph = jt.graph(lambda i: jt.take(jt.constant(table), i), targets=["cuda"], asynchronous=True)
        start = lambda index: jt.run(graph, jt.to_device(np.int64([index])), stream=2, device_outputs=True)[0]
        print(start(1).to_host())
        wrong = start(9)
        wrong.__dlpack__(stream=2)
        with pytest.raises(jt.InvalidInputError, match="earlier asynchronous call"):
            wrong.__dlpack__(stream=1)
        graph.synchronize()"""
    assert run_script(script) == "[7.]"


def test_the_command_line_chooses_a_device(stand_in, tmp_path):
    model = Classifier(tmp_path / "model.onnx")
    assert model.run("--targets", "cuda", "--device", 1)[1]["device_steps"] > 0
    refusal = jitney("run", model.path, "--targets", "cuda", "--device", 2, status=4)
    assert "there is no GPU 2" in refusal.stderr


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("JITNEY_STAND_IN_VERSION", "11080", "supports CUDA 11.8"),
        ("JITNEY_STAND_IN_VERSION", "12080", "cannot load what NVRTC 13 compiles"),
        ("JITNEY_STAND_IN_DEVICES", "", "finds no GPU"),
    ],
)
def test_an_unfit_driver_is_named(stand_in, monkeypatch, tmp_path, variable, value, cause):
    monkeypatch.setenv(variable, value)
    model = Classifier(tmp_path / "model.onnx")
    assert cause in jitney("run", model.path, "--targets", "cuda", status=4).stderr


def test_a_missing_gpu_is_named(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    script = """
        import jitney as jt
        try:
            jt.graph(lambda x: x * 2, targets=["cuda"])
        except jt.UnsupportedError as error:
            print(error)"""
    assert "NVIDIA driver" in run_script(script)


def test_a_bundle_holds_cubins_and_falls_back_to_the_cpu(stand_in, tmp_path):
    script = """
        import jitney as jt, numpy as np, pytest, sys
        weight = np.arange(32, dtype=np.float32).reshape(4, 8) / 32
        def function(x):
            return jt.cond(jt.sum(x) > 0, lambda: jt.softmax(x @ weight), lambda: -x)
        jt.export(jt.graph(function), sys.argv[1], shapes=[[(3, 4)]], targets=["cuda", "cuda:sm_120", "cpu"])
        on_gpu, on_cpu = (jt.load(sys.argv[1], graph="", targets=each) for each in (["cuda", "cpu"], None))
        jit = jt.graph(function, targets=["cuda"])
        for x in np.ones((3, 4), np.float32), -np.ones((3, 4), np.float32):
            np.testing.assert_array_equal(jt.run(on_gpu, x)[0], jt.run(jit, x)[0])
            np.testing.assert_allclose(jt.run(on_gpu, x)[0], jt.run(on_cpu, x)[0], rtol=1e-5)
        assert on_gpu.stats()["device_steps"] > 0 == on_cpu.stats()["device_steps"]
        with pytest.raises(jt.UnsupportedError, match="cannot run here: GPU 0 is sm_"):
            jt.load(sys.argv[1], graph="", targets=["cuda:sm_120"])
        fallen = jt.load(sys.argv[1], graph="", targets=["cuda:sm_120", "cpu"])
        assert jt.profile(fallen, x, runs=1)[0]["target"] == "cpu"
        """
    run_script(script, tmp_path / "bundle")
    assert list((tmp_path / "bundle/cubins/sm_120").glob("*.cubin"))


def test_a_gpu_that_is_newer_than_the_compiler_or_a_bundle_runs_ptx(stand_in, monkeypatch, tmp_path):
    monkeypatch.setenv("JITNEY_STAND_IN_DEVICES", "150,87,75")
    script = """
        import jitney as jt, numpy as np, pytest, sys
        x = np.float32([[1, 2, 3, 4]])
        def function(x):
            return x @ np.eye(4, dtype=np.float32) + 1
        jt.export(jt.graph(function), sys.argv[1], shapes=[[(1, 4)]], targets=["cuda:sm_80"])
        bundles = [jt.load(sys.argv[1], graph="", device=device) for device in (0, 1)]
        for graph in jt.graph(function, targets=["cuda"]), *bundles:
            np.testing.assert_array_equal(jt.run(graph, x)[0], x + 1)
            assert graph.stats()["device_steps"] > 0
        with pytest.raises(jt.UnsupportedError, match="GPU 2 is sm_75"):
            jt.load(sys.argv[1], graph="", device=2)
        """
    run_script(script, tmp_path / "bundle")


def test_a_bundle_for_hopper_has_ptx_without_its_own_instructions(stand_in, monkeypatch, tmp_path):
    monkeypatch.setenv("JITNEY_STAND_IN_DEVICES", "90,100")
    script = """
        import jitney as jt, numpy as np, sys
        x = np.float16([range(8)])
        graph = jt.graph(lambda x: x @ np.tri(8, dtype=np.float16))
        jt.export(graph, sys.argv[1], shapes=[[x]], targets=["cuda:sm_90"])
        for device in 0, 1:
            bundle = jt.load(sys.argv[1], graph="", device=device)
            np.testing.assert_array_equal(jt.run(bundle, x)[0], x @ np.tri(8))
        """
    run_script(script, tmp_path / "bundle")
    (ptx,) = (path.read_text() for path in (tmp_path / "bundle").rglob("*wgmma*.ptx"))
    assert ".target sm_90\n" in ptx
    assert "mma.sync" in ptx


def test_a_state_stays_on_the_gpu(stand_in):
    script = """
        import ctypes, jitney as jt, numpy as np
        from decoders import Reference, concat_decoder, grouped_decoder, step_inputs

        class Work(ctypes.Structure):
            _fields_ = [(name, ctypes.c_int64) for name in ("kernels", "early_kernels", "copied_bytes")]

        work_done = ctypes.CDLL("libcuda.so.1").stand_in_work_done
        work_done.restype = Work

        for file in grouped_decoder(), concat_decoder():
            graph, reference = jt.load(file, targets=["cuda"]), Reference(file)
            state = jt.State(graph)
            state.reserve(40)

            def follow(ids):
                before = work_done().copied_bytes
                logits = state.run(step_inputs(graph.inputs, [ids], state.length))[0]
                np.testing.assert_allclose(logits, reference.step([ids]), rtol=1e-4, atol=2e-4)
                return work_done().copied_bytes - before

            follow(list(range(20)))
            follow([1])
            print(follow([2]) / reference.caches[0].nbytes)
            state = state.copy()
            for each in state, reference:
                each.truncate(3)
            follow([9])
            keys = state.get(state.names[0])
            np.testing.assert_allclose(keys, reference.caches[0], rtol=1e-4, atol=2e-4)"""
    # A token moves its mask and its logits, which are less than even one of the caches.
    shares = list(map(float, run_script(script).split()))
    assert len(shares) == 2
    assert max(shares) < 0.5


def test_operators_that_the_host_runs_in_its_own_way(stand_in):
    script = """
        import jitney as jt, numpy as np
        from cases import Random, make_model, make_node

        random = Random()
        x, regions = random.floats(1, 2, 6, 7), np.float32([[0, 1.3, 2.1, 5.2, 4.9], [0, -2, -1, 9, 3]])
        experts = [random.codes(np.uint8, 3, 16, 8), random.scales(3, 16), None] * 2
        cases = [
            ("RoiAlign", [x, regions[:, 1:].copy(), np.int64([0, 0])], {"output_height": 2, "mode": mode})
            for mode in ("avg", "max")
        ] + [
            ("MaxRoiPool", [x, regions], {"pooled_shape": [2, 3]}),
            ("com.microsoft.QMoE", [random.floats(2, 16), random.floats(2, 3), *experts], {"k": 2}),
        ]
        for op, inputs, attributes in cases:
            node, feeds = make_node(op, inputs, [0], attributes)
            file = make_model([node], feeds, ["y0"], {}, 17).SerializeToString()
            graph = jt.load(file, targets=["cuda"])
            expected = jt.run(jt.load(file), feeds)[0]
            np.testing.assert_allclose(jt.run(graph, feeds)[0], expected, rtol=1e-4, atol=2e-5)
            print(graph.stats()["host_steps"])"""
    assert run_script(script).split() == ["0"] * 4


def test_a_loop_that_grows_keeps_its_cuda_graphs(stand_in):
    script = """
        import ctypes, jitney as jt, numpy as np, onnx.parser

        file = onnx.parser.parse_model('''
            <ir_version: 10, opset_import: ["" : 21]>
            grow (float[R, 4] x, int64 n) => (float[S, 4] y) <bool yes = {1}, int64[1] rows = {0}> {
              y = Loop(n, yes, x) <body = body (int64 i, bool c, float[A, 4] s) => (bool d, float[B, 4] t) {
                d = Identity(c)  mean = ReduceMean(s, rows)  shift = Cast<to = 1>(i)
                angle = Add(mean, shift)  row = Sin(angle)  t = Concat<axis = 0>(s, row)
              }>
            }''').SerializeToString()
        # Past 256 iterations, one plan is bound again in place.
        feeds = {"x": np.ones((3, 4), "f4"), "n": np.array(300)}
        expected = jt.run(jt.load(file), feeds)[0]
        graph = jt.load(file, targets=["cuda"])
        np.testing.assert_allclose(jt.run(graph, feeds)[0], expected, atol=1e-4)
        captures = ctypes.CDLL("libcuda.so.1").stand_in_calls(b"cuGraphInstantiateWithFlags")
        print(graph.stats()["traces"], captures, graph.stats()["graph_launches"])"""
    traces, captures, launches = map(int, run_script(script).split())
    assert captures <= traces <= 4
    assert launches >= 300 - traces
