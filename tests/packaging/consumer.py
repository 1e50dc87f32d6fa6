"""Runs MiniLM on "hello" with an installed wheel. The arguments are the model and its first output."""

import sys

import jitney
import numpy as np

ids = np.array([[101, 7592, 102]])
inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
first = float(jitney.run(jitney.load(sys.argv[1]), inputs)["last_hidden_state"].flat[0])
print(f"{jitney.__file__}: {first}")
if not abs(first - float(sys.argv[2])) < 1e-4:
    sys.exit(f"expected {sys.argv[2]}")
