/** Runs ONNX models and traced functions as kernels that are compiled for this CPU. */
module dev.jitney {
  exports dev.jitney;
}
