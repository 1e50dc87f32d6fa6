"""Graphs that together use the records of a CPU's plans. version_1.tar.xz holds them, so none may change."""

import jitney as jt
import numpy as np
from graphs import model


def waves(*shape):
    return np.sin(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


IMAGE = waves(1, 8, 64, 64)
FILTERS = waves(96, 8, 1, 1), waves(96, 1, 3, 3), waves(8, 96, 1, 1)


@jt.graph
def banded(x):
    return jt.conv(jt.conv(jt.conv(x, FILTERS[0]), FILTERS[1], groups=96), FILTERS[2])


@jt.graph
def shrink(x):
    [x] = jt.while_loop(lambda x: jt.max(x) > 1, lambda x: x / 2, [x])
    return jt.cond(jt.sum(x) > 0, lambda: jt.tan(jt.floor(x * 3)), lambda: jt.concat([x, x]))


ROWS = waves(20, 2)
SCAN = model("""
    sums (float[20, 2] x, float[2] start) => (float[2] total, float[20, 2] running) {
      total, running = Scan <num_scan_inputs = 1, body = add (sum, row) => (next, copy) {
        next = Add(sum, row)
        copy = Identity(next)
      }> (start, x)
    }""")

TEXTS = np.array(["7", "Two", "7", "\N{LATIN CAPITAL LETTER E WITH ACUTE}"], object)
NUMBERS = np.float32([[0.5, 3], [2, -1], [1, 1]])
HOST_CALLS = {
    "strings": (
        """(string[4] x) => (string[4] joined, bool[4] same, string[4] lower) <string[1] mark = {"7"}> {
          joined = StringConcat(x, mark)
          same = Equal(x, mark)
          lower = StringNormalizer <case_change_action = "LOWER"> (x)
        }""",
        TEXTS,
    ),
    "casts": (
        """(float[3, 2] x) => (string[3, 2] text, float[3, 2] back, int64[3, 2] whole) {
          text = Cast <to = 8> (x)
          back = Cast <to = 1> (text)
          rounded = Cast <to = 7> (x)
          digits = Cast <to = 8> (rounded)
          whole = Cast <to = 7> (digits)
        }""",
        NUMBERS,
    ),
    "keys and n-grams": (
        """(string[4] x) => (int64[4] codes, float[3] counts) {
          codes = ai.onnx.ml.LabelEncoder <keys_strings = ["Two", "7"], values_int64s = [2, 7]> (x)
          counts = TfIdfVectorizer <mode = "TF", min_gram_length = 1, max_gram_length = 2, max_skip_count = 1,
              ngram_counts = [0, 2], ngram_indexes = [0, 1, 2], pool_strings = ["7", "Two", "7", "7"]> (x)
        }""",
        TEXTS,
    ),
    "sorts and determinants": (
        """(float[3, 2] x) => (float[2, 2] top, int64[2, 2] places, float volume) <int64[1] k = {2}> {
          top, places = TopK <axis = 0> (x, k)
          volume = Det(top)
        }""",
        NUMBERS,
    ),
    "trees and maps": (
        """(float[3, 2] x) => (string[3] label, seq(map(string, float)) chances) {
          label, scores = ai.onnx.ml.TreeEnsembleClassifier <classlabels_strings = ["a", "b", "c"],
              nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0],
              nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [1.5, 0.0, 0.0],
              nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], class_treeids = [0, 0, 0],
              class_nodeids = [1, 1, 2], class_ids = [0, 1, 2], class_weights = [0.25, 0.75, 1.0]> (x)
          chances = ai.onnx.ml.ZipMap <classlabels_strings = ["a", "b", "c"]> (scores)
        }""",
        NUMBERS,
    ),
    "seeded noise": (
        """(float[3, 2] x) => (float[3, 2] first, float[3, 2] second) {
          first = RandomUniformLike <seed = 3.0> (x)
          second = RandomUniformLike <seed = 3.0> (x)
        }""",
        NUMBERS,
    ),
}


def fixture_graphs():
    """By name: a graph, and the inputs of a call."""
    hosts = {name: (jt.load(model("host " + text)), [x]) for name, (text, x) in HOST_CALLS.items()}
    others = {"banded": (banded, [IMAGE]), "shrink": (shrink, [np.float32([100, 3])])}
    return hosts | others | {"scan": (jt.load(SCAN), [ROWS, ROWS[1]])}
