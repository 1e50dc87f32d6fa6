"""Compiles the benchmark suite's kernels with the real NVRTC, and reads what it made of them."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from command import PROGRAMS, jitney
from harness.skeletons import restore
from harness.suite import MODELS, SUITES

LIBRARY_PATH = PROGRAMS.parent / "cuda_stand_in" / "library_path"
pytestmark = pytest.mark.skipif(not LIBRARY_PATH.exists(), reason="the build found no NVRTC")

# The most that one block may have, from the CUDA Programming Guide.
SHARED_BYTES = {"sm_80": 163 * 1024, "sm_90": 227 * 1024}
MATRIX_KERNEL = re.compile(r"cuda_(product|convolution|attention)_(\w+?)_")
FULL = pytest.mark.skipif(not os.environ.get("JITNEY_TEST_FULL"), reason="part of scripts/test --full")


@pytest.mark.parametrize(
    "suites",
    [pytest.param(["main"], id="main"), pytest.param(["batch", "held-out"], id="others", marks=FULL)],
)
@pytest.mark.parametrize("precision", ["f16", "f32"])
def test_suite_compiles_within_each_architecture(tmp_path, suites, precision):
    cases = [case for suite in suites for case in SUITES[suite]]
    paths = {name: restore(name, tmp_path) for name in {case.model for case in cases}}
    # NVRTC's folder without the stand-in's: no driver is needed.
    environment = os.environ | {"LD_LIBRARY_PATH": LIBRARY_PATH.read_text().split(":")[1]}

    def compile_all(architecture):
        plans = ""
        for case in cases:
            sizes = "x".join(map(str, case.shape))
            shapes = [f"--shape={name}={sizes}" for name in MODELS[case.model].input_names]
            plans += jitney(
                *("inspect", paths[case.model], *shapes, "--targets", f"cuda:{architecture}"),
                *("--precision", precision, "--emit", tmp_path / architecture, "--dump", "plan"),
                *("--cache-dir", tmp_path / "cache"),
                env=environment,
            ).stdout
        return plans

    with ThreadPoolExecutor() as pool:
        all_plans = list(pool.map(compile_all, SHARED_BYTES))

    for (architecture, limit), plans in zip(SHARED_BYTES.items(), all_plans, strict=True):
        assert " tasks in " not in plans, "a step runs on the CPU"
        assert max(map(int, re.findall(r"(\d+) shared bytes", plans))) <= limit
        cubins = list((tmp_path / architecture).glob("*.cubin"))
        assert {path.stem.split("-")[0] for path in cubins} == set(re.findall(r"cuda_\w+", plans))
        assert ("_wgmma_" in plans) == (architecture == "sm_90" and precision == "f16")
        families = set()
        for cubin in cubins:
            assert cubin.read_bytes().startswith(b"\x7fELF")
            assert "JITNEY_KERNEL" in cubin.with_suffix(".cu").read_text()
            ptx, log = (cubin.with_suffix(suffix).read_text() for suffix in (".ptx", ".log"))
            assert f".target {architecture}" in ptx
            assert not re.search(r"\d+ bytes smem", log), "all shared memory is dynamic, and so in the plan"
            if match := MATRIX_KERNEL.match(cubin.name):
                families.add(match.groups())
                assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in log, log
                by_warpgroups = "_wgmma_" in cubin.name
                assert ("mma.sync.aligned.m16n8k16" in ptx) == (match[2] == "f16" and not by_warpgroups), (
                    cubin.name
                )
                assert ("wgmma.mma_async" in ptx) == by_warpgroups, cubin.name
                assert "serialized" not in log, log
                copy = "cp.async.bulk.shared::cluster" if by_warpgroups else "cp.async.cg.shared.global"
                assert copy in ptx, cubin.name
        assert families >= {(family, precision) for family in ("product", "convolution", "attention")}
