package dev.jitney;

import java.nio.file.Path;
import java.time.Instant;
import java.util.List;

/** Looks after the disk cache that some options name. Safe while other processes use it. */
public final class Cache {
  /** An amount of cache. */
  public record Usage(long entries, long bytes) {}

  /** Where the cache is, and how full. */
  public record Stats(Path folder, Usage used, Usage limit) {}

  /** One kernel. {@code problem} says why it would not be loaded, and is empty if it would. */
  public record Entry(String key, String label, long bytes, Instant lastUsed, String problem) {}

  private Cache() {}

  public static Stats stats(Options options) {
    Row row = Row.only(options.use(Native::cacheStats));
    Usage limit = new Usage(row.integer("entries_limit"), row.integer("bytes_limit"));
    return new Stats(Path.of(row.text("folder")), usageOf(row), limit);
  }

  /** Reads and checks every entry. The most recently used comes first. */
  public static List<Entry> list(Options options) {
    return Row.all(options.use(Native::listCache)).stream().map(Cache::entryOf).toList();
  }

  /** Removes the entries that would not be loaded, and returns them. */
  public static List<Entry> verify(Options options) {
    return Row.all(options.use(Native::verifyCache)).stream().map(Cache::entryOf).toList();
  }

  /** Removes the least recently used entries until the cache is within its bounds. Returns what it freed. */
  public static Usage prune(Options options) {
    return usageOf(Row.only(options.use(Native::pruneCache)));
  }

  /** Removes every entry. Returns what it freed. */
  public static Usage clear(Options options) {
    return usageOf(Row.only(options.use(Native::clearCache)));
  }

  /** Lets every user read the entries that are there now. */
  public static void share(Options options) {
    options.use(address -> {
      Native.shareCache(address);
      return null;
    });
  }

  private static Usage usageOf(Row row) {
    return new Usage(row.integer("entries"), row.integer("bytes"));
  }

  private static Entry entryOf(Row row) {
    Instant lastUsed = Instant.ofEpochMilli(Math.round(1000 * row.real("last_used")));
    return new Entry(row.text("key"), row.text("label"), row.integer("bytes"), lastUsed, row.text("problem"));
  }
}
