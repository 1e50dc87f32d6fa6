"""Compares Jitney with ONNX Runtime and OpenVINO. Start it with `bench/run`."""
