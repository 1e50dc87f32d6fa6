package dev.jitney;

import static java.util.stream.Collectors.toUnmodifiableMap;

import java.util.Map;

/**
 * What a model says about itself. Empty for a traced function.
 *
 * @param opsets by domain, with "" for the default one
 */
public record Metadata(String producerName, String producerVersion, String domain, String graphName,
    String description, long version, Map<String, Long> opsets, Map<String, String> properties) {
  static Metadata read(long graph) {
    Row row = Row.only(Native.metadata(graph));
    var opsets = Row.all(Native.opsets(graph)).stream();
    var properties = Row.all(Native.properties(graph)).stream();
    return new Metadata(row.text("producer_name"), row.text("producer_version"), row.text("domain"),
        row.text("graph_name"), row.text("description"), row.integer("version"),
        opsets.collect(toUnmodifiableMap(r -> r.text("domain"), r -> r.integer("version"), (a, b) -> a)),
        properties.collect(toUnmodifiableMap(r -> r.text("key"), r -> r.text("value"), (a, b) -> a)));
  }
}
