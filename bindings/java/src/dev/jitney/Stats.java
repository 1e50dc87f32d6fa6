package dev.jitney;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** The counters of a graph or of the process, at one moment. */
public final class Stats {
  private final Map<String, Number> counters = new LinkedHashMap<>();

  Stats(Object[] table) {
    Row.only(table).cells().forEach((name, cell) -> counters.put(name, (Number) cell));
  }

  /** Every counter, under the name that it has in all bindings, such as "compile_seconds". */
  public Map<String, Number> asMap() {
    return Collections.unmodifiableMap(counters);
  }

  public long calls() {
    return counters.get("calls").longValue();
  }

  public long plansBuilt() {
    return counters.get("plans_built").longValue();
  }

  public long planHits() {
    return counters.get("plan_hits").longValue();
  }

  public long kernelsCompiled() {
    return counters.get("kernels_compiled").longValue();
  }

  public long memoryHits() {
    return counters.get("memory_hits").longValue();
  }

  public long diskHits() {
    return counters.get("disk_hits").longValue();
  }

  public long weightBytes() {
    return counters.get("weight_bytes").longValue();
  }

  public long graphLaunches() {
    return counters.get("graph_launches").longValue();
  }

  public long deviceBytes() {
    return counters.get("device_bytes").longValue();
  }

  @Override
  public String toString() {
    return counters.toString();
  }
}
