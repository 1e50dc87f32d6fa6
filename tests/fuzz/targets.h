#pragma once

#include <string_view>

// Each takes any bytes at all. It may throw an Error that is not `internal`; whatever else goes wrong is a
// finding.
namespace jitney::fuzz {

/// An ONNX model, through to its plans and, if that is cheap, a call.
void model(std::string_view bytes);
/// A .npy, .npz or .pb file.
void tensor(std::string_view bytes);
/// A bundle's archive, its metadata.json, or its plans.bin behind right checksums. No kernel of it runs.
void bundle_file(std::string_view bytes);
void cache_entry(std::string_view bytes);
void tuning_records(std::string_view bytes);
/// Targets, CPU levels, shapes and ranges of axes.
void strings(std::string_view text);

struct Target {
  std::string_view name;
  void (*parse)(std::string_view);
};

inline constexpr Target targets[] = {{"model", model},
                                     {"tensor", tensor},
                                     {"bundle", bundle_file},
                                     {"cache_entry", cache_entry},
                                     {"tuning_records", tuning_records},
                                     {"strings", strings}};

/// Lets only a finding through.
void try_input(const Target& target, std::string_view bytes);

}  // namespace jitney::fuzz
