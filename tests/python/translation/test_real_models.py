"""MiniLM, ResNet-50 and MobileNetV2 in every target. The last two have the benchmarks' seeded weights."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from cases import write_case
from command import ROOT
from harness.suite import model_path
from huggingface_hub import hf_hub_download
from translations import TARGETS, Translations, needs_full

pytestmark = needs_full


def model_and_inputs(name):
    random = np.random.default_rng(0)
    if name == "minilm":
        mask = (np.arange(128) < [[128], [77]]).astype(np.int64)
        ids = random.integers(0, 30522, mask.shape) * mask
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), inputs
    if not model_path(name).exists():
        environment = os.environ | {"PYTHONPATH": str(ROOT / "bench")}
        subprocess.run([sys.executable, "-m", "harness.export", name], check=True, env=environment)
    return model_path(name), {"x": random.standard_normal((1, 3, 224, 224), np.float32)}


@pytest.fixture(scope="module", params=["minilm", "resnet50", "mobilenetv2"])
def case(request, tmp_path_factory):
    path, inputs = model_and_inputs(request.param)
    folder = tmp_path_factory.mktemp("cases") / request.param
    write_case(
        folder, onnx.load(path), inputs, {"y": onnxruntime.InferenceSession(path).run(None, inputs)[0]}
    )
    return folder


@pytest.mark.parametrize("target", TARGETS)
def test_agrees_with_onnx_runtime_on_the_original(case, tmp_path, target):
    translations = Translations(target, tmp_path, least_scale=0)
    folder = translations.add(case)
    assert translations.refusals == {}
    assert translations.faults() == {}
    if target == "tensorflow" and case.name != "minilm":
        assert (folder / "model.py").read_text().count("tf.transpose(") == 1
