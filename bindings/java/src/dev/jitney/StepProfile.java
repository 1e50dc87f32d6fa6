package dev.jitney;

import java.util.List;

/**
 * One step of a plan, and what it cost in one call.
 *
 * @param sources the model's nodes that were fused into it
 * @param seconds the median over the runs
 * @param target the kind of the target that runs it
 */
public record StepProfile(
    String kernel, List<String> sources, double seconds, double flops, double bytes, String target) {
  static StepProfile read(Row row) {
    return new StepProfile(row.text("kernel"), row.texts("sources"), row.real("seconds"), row.real("flops"),
        row.real("bytes"), row.text("target"));
  }
}
