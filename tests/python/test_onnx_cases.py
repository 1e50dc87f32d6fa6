"""Runs the test cases that the onnx package ships, and keeps the manual's list of operators true."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import onnx
import pytest
from command import PROGRAMS, ROOT
from onnx import helper

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
NEEDS_CONTENTS = "depends on the contents of input"

Cases = list[dict[str, Any]]


def check(*folders: Path) -> Cases:
    # Any refusal makes the exit status non-zero, so only a signal counts against it here.
    result = subprocess.run(
        [PROGRAMS / "jitney", "check", "--json", *folders], capture_output=True, text=True
    )
    assert result.returncode >= 0, f"ended by signal {-result.returncode}: {result.stderr[-2000:]}"
    cases: Cases = json.loads(result.stdout)["cases"]
    return cases


def with_verdict(cases: Cases, *verdicts: str) -> dict[str, str]:
    return {case["folder"]: case["detail"] for case in cases if case["verdict"] in verdicts}


def freeze(case: Path, copy: Path, kept_inputs: int) -> None:
    """Copies a case, with all but its first inputs turned into constants."""
    shutil.copytree(case, copy)
    model = onnx.load(copy / "model.onnx")
    for index, value in enumerate(model.graph.input[kept_inputs:], kept_inputs):
        file = copy / "test_data_set_0" / f"input_{index}.pb"
        model.graph.initializer.append(onnx.load_tensor(file))
        model.graph.initializer[-1].name = value.name
        file.unlink()
    del model.graph.input[kept_inputs:]
    onnx.save(model, copy / "model.onnx")


@pytest.fixture(scope="module")
def node_cases(tmp_path_factory: pytest.TempPathFactory) -> Cases:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JITNEY_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return check(DATA / "node")


def test_node_cases_pass_or_are_refused_by_name(node_cases: Cases) -> None:
    assert with_verdict(node_cases, "wrong", "failed") == {}
    for detail in with_verdict(node_cases, "refused").values():
        assert re.search(r'unsupported (operators|types): \w|\(node ".+"\)', detail)
    assert len(with_verdict(node_cases, "passed")) >= 1075


def test_cases_that_take_shapes_as_inputs_pass_once_those_are_constants(
    node_cases: Cases, tmp_path: Path
) -> None:
    for folder, detail in with_verdict(node_cases, "refused").items():
        if NEEDS_CONTENTS in detail:
            case = Path(folder)
            first_input = onnx.load(case / "model.onnx").graph.input[0].name
            freeze(case, tmp_path / case.name, 0 if f'{NEEDS_CONTENTS} "{first_input}"' in detail else 1)
    cases = check(tmp_path)
    assert with_verdict(cases, "wrong", "failed") == {}
    assert len(with_verdict(cases, "passed")) >= 245


def test_pytorch_cases_pass() -> None:
    cases = check(DATA / "pytorch-converted", DATA / "pytorch-operator")
    assert with_verdict(cases, "wrong", "failed", "refused") == {}


def test_the_manual_lists_exactly_the_operators_that_load(tmp_path: Path) -> None:
    standard = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == ""}
    nodes = [helper.make_node(name, [], [], name="probe") for name in standard]
    onnx.save(helper.make_model(helper.make_graph(nodes, "every operator", [], [])), tmp_path / "model.onnx")
    (refusal,) = with_verdict(check(tmp_path), "refused").values()
    unsupported = set(re.findall(r'(\w+) \(node "probe"\)', refusal))

    section = (ROOT / "docs" / "operators.md").read_text().split("## ONNX operators")[1].split("##")[0]
    assert set(re.findall(r"`([A-Z]\w+)`", section)) == standard - unsupported
