"""Prints MiniLM's path, its vocabulary's, and what ONNX Runtime gives as the first output for "hello"."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
ids = np.array([[101, 7592, 102]])
inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
print(model)
print(hf_hub_download("Xenova/all-MiniLM-L6-v2", "vocab.txt"))
print(onnxruntime.InferenceSession(model).run(None, inputs)[0].flat[0])
