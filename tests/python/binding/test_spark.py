import json
import os
import subprocess
import sys

import numpy as np
import pytest
from command import ROOT, Classifier
from graphs import ENVIRONMENT


@pytest.mark.skipif(not os.environ.get("JITNEY_TEST_FULL"), reason="scripts/test --full has pyspark")
def test_executors_have_one_graph_each_and_share_kernels(tmp_path):
    import pyarrow
    from pyarrow import parquet

    model = Classifier(tmp_path / "model.onnx")
    model.x = np.random.default_rng(1).standard_normal((4000, 8), np.float32)
    table = pyarrow.table({"id": np.arange(len(model.x)), "features": list(model.x)})
    # Spark's Snappy fails to load wherever musl is installed beside glibc, as it is for another test.
    parquet.write_table(table, tmp_path / "rows.parquet", compression="gzip")
    settings = {"PYSPARK_SUBMIT_ARGS": "--conf spark.sql.parquet.compression.codec=gzip pyspark-shell"}

    command = [
        sys.executable,
        ROOT / "examples/spark_scoring.py",
        model.path,
        "rows.parquet",
        "scores",
        "kernels",
    ]
    printed = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | ENVIRONMENT | settings, timeout=600
    )

    scored = parquet.read_table(tmp_path / "scores").sort_by("id")
    np.testing.assert_allclose(scored["scores"].to_pylist(), model.expected(), rtol=1e-5)
    driver, *executors = [json.loads(line) for line in printed.splitlines()]
    assert driver["kernels_compiled"] > 0
    assert len({report["process"] for report in executors}) == len(executors) == 2
    # One graph in each has counted the calls of all its tasks.
    assert sum(report["calls"] for report in executors) == 8
    for report in executors:
        assert report["kernels_compiled"] == 0
        assert report["disk_hits"] > 0
