package dev.jitney;

/** What an op takes: a {@link Value}, or a {@link Tensor}, which becomes a constant of the graph. */
public sealed interface Operand permits Tensor, Value {}
