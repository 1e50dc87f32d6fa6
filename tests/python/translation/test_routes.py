"""Runs the examples of docs/frameworks.md, each of which checks its own result."""

import os
import re
import subprocess
import sys

import pytest
from command import PROGRAMS, ROOT
from translations import PYTHONS, needs_full

SECTIONS = dict(
    re.findall(
        r"^## ([^\n]+)\n.*?```python\n(.*?)```", (ROOT / "docs/frameworks.md").read_text(), re.M | re.S
    )
)


@needs_full
@pytest.mark.parametrize("title", ["torch.compile", "Exporting from PyTorch", "Exporting from TensorFlow"])
def test_route(tmp_path, title):
    python = PYTHONS["tensorflow"] if "TensorFlow" in title else sys.executable
    environment = os.environ | {"PYTHONPATH": str(PROGRAMS.parent / "python")}
    assert "testing.assert" in SECTIONS[title]
    subprocess.run([python, "-c", SECTIONS[title]], check=True, cwd=tmp_path, env=environment)
