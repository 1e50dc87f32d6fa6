"""Scores a DataFrame on Apache Spark, with one graph for each executor and one kernel cache for all.

usage: spark_scoring.py MODEL ROWS SCORES CACHE

MODEL maps f32[batch, features] to f32[batch, scores]. ROWS is Parquet with the columns id and features, and
SCORES becomes Parquet with id and scores. The cluster is local, with two executor processes. On a real one,
CACHE is a folder that every machine mounts.
"""

import json
import os
import sys
from collections.abc import Iterator

import jitney
import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

BATCH_ROWS = 1024
PARTITIONS = 8
COUNTERS = ("calls", "kernels_compiled", "disk_hits")


def local_cluster() -> SparkSession:
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1", PYSPARK_PYTHON=sys.executable
    )
    return (
        SparkSession.builder.master("local-cluster[2,1,1024]")
        .config("spark.ui.enabled", "false")
        .config("spark.master.rest.enabled", "false")
        .config("spark.scheduler.minRegisteredResourcesRatio", "1")
        .config("spark.sql.execution.arrow.maxRecordsPerBatch", BATCH_ROWS)
        .getOrCreate()
    )


def report(graph: jitney.Graph) -> dict[str, int]:
    return {"process": os.getpid()} | {name: graph.stats()[name] for name in COUNTERS}


def main(model: str, rows: str, scores: str, cache: str) -> None:
    # A task has one core. Compiling here, once, fills the cache for all of the executors.
    graph = jitney.load(model, threads=1, cache_dir=os.path.abspath(cache))
    spark = local_cluster()
    frame = spark.read.parquet(rows).repartition(PARTITIONS)
    jitney.prepare(graph, np.zeros((BATCH_ROWS, len(frame.head(1)[0].features)), np.float32))
    print(json.dumps(report(graph)))

    # An executor's Python process unpickles a broadcast once, and keeps it from task to task.
    shared = spark.sparkContext.broadcast(graph)

    def score(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            features = batch["features"].flatten().to_numpy().astype(np.float32, copy=False)
            (result,) = jitney.run(shared.value, features.reshape(len(batch), -1))
            column = pa.FixedSizeListArray.from_arrays(result.ravel(), result.shape[1])
            reports = pa.repeat(json.dumps(report(shared.value)), len(batch))
            columns = [batch["id"], column.cast(pa.list_(pa.float32())), reports]
            yield pa.RecordBatch.from_arrays(columns, ["id", "scores", "report"])

    scored = frame.mapInArrow(score, "id long, scores array<float>, report string").cache()
    scored.drop("report").write.parquet(scores)

    reports = [json.loads(row.report) for row in scored.select("report").distinct().collect()]
    latest = {each["process"]: each for each in sorted(reports, key=lambda each: each["calls"])}
    for each in latest.values():
        print(json.dumps(each))
    spark.stop()


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
