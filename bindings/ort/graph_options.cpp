#include "graph_options.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace jitney::ort {
namespace {

/// Entries that change what a session takes, gives or is for, each with the value that changes nothing.
constexpr std::pair<std::string_view, std::string_view> unsupported_entries[] = {
    {"ep.context_enable", "0"},
    {"session.compile_only", "0"},
    {"session.gqa_value_layout", "BNSH"},
    {"session.load_model_format", "ONNX"},
    {"session.moe.offload.min_expert_weight", "0"},
    {"session.moe.offload.tail_substitution_threshold", "0"},
};

void check_entries(const Entries& entries) {
  for (const auto& [key, harmless] : unsupported_entries) {
    const auto found = entries.find(key);
    if (found != entries.end() && found->second != harmless)
      fail(ORT_NOT_IMPLEMENTED, "Jitney cannot honour the config entry {}={}", key, found->second);
  }
}

Entries settings_of(const OrtEnv& env, const OrtSessionOptions& options) {
  Entries settings;
  if (const char* text = std::getenv("ORT_INTRA_OP_NUM_THREADS"); text && *text) settings["threads"] = text;
  if (const int threads = options.has_own_threads ? options.threads : env.threads; threads > 0)
    settings["threads"] = std::to_string(threads);
  if (const auto found = options.entries.find("session.intra_op_num_threads"); found != options.entries.end())
    settings["threads"] = found->second;
  if (options.gpu) {
    settings["targets"] = "cuda";
    settings["device"] = std::to_string(options.gpu->device);
  }
  constexpr std::string_view variable_prefix = "JITNEY_ORT_", entry_prefix = "jitney.";
  for (char** variable = environ; variable && *variable; ++variable) {
    const std::string_view text = *variable;
    const size_t equals = text.find('=');
    if (!text.starts_with(variable_prefix) || equals >= text.size() - 1) continue;
    // These can name plug-ins and caches, which whoever starts a set-user-ID program must not choose.
    if (getauxval(AT_SECURE) != 0) break;
    std::string name(text.substr(variable_prefix.size(), equals - variable_prefix.size()));
    for (char& letter : name) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
    settings[name] = text.substr(equals + 1);
  }
  for (const auto& [key, value] : options.entries) {
    if (key.starts_with(entry_prefix)) settings[key.substr(entry_prefix.size())] = value;
  }
  return settings;
}

bool is_list(std::string_view option) {
  const auto fields = make<jitney_table>(jitney_option_fields);
  for (size_t row = 0; row < rows_of(*fields); ++row) {
    if (text_in(*fields, row, "name") == option) return text_in(*fields, row, "kind") == "list";
  }
  return false;
}

/// A list has commas between its items.
void set(jitney_options* options, const std::string& name, std::string value) {
  if (!is_list(name)) return check(jitney_options_set(options, name.c_str(), value.c_str()));
  std::ranges::replace(value, ',', '\0');
  std::vector<const char*> items;
  for (size_t at = 0; at < value.size(); at += std::string_view(items.back()).size() + 1)
    items.push_back(&value[at]);
  check(jitney_options_set_list(options, name.c_str(), items.data(), items.size()));
}

Logger logger_of(const OrtEnv& env, const OrtSessionOptions& options) {
  Logger logger = env.logger;
  if (options.log_function) {
    logger.function = options.log_function;
    logger.parameter = options.log_parameter;
  }
  if (!options.log_id.empty()) logger.id = options.log_id;
  if (options.log_severity != -1) logger.severity = make_severity(options.log_severity);
  return logger;
}

void listen(jitney_options* options, const Logger& logger) {
  const auto write = [](void* user, const char* topic, const char* text) -> jitney_status {
    const bool is_warning = std::string_view(topic) == "warning";
    static_cast<const Logger*>(user)->write(is_warning ? ORT_LOGGING_LEVEL_WARNING : ORT_LOGGING_LEVEL_INFO,
                                            text);
    return JITNEY_OK;
  };
  check(jitney_options_set_log(options, write, new Logger(logger),
                               [](void* user) { delete static_cast<Logger*>(user); }));
}

}  // namespace

Handle<jitney_options> graph_options(const OrtEnv& env, const OrtSessionOptions& options) {
  check_entries(options.entries);
  auto result = make<jitney_options>(jitney_options_create);
  for (const auto& [name, value] : settings_of(env, options)) set(result.get(), name, value);

  const Logger logger = logger_of(env, options);
  // A listener would silence what the user has asked Jitney itself to print.
  if (logger.function || !std::getenv("JITNEY_LOG")) listen(result.get(), logger);
  logger.write(ORT_LOGGING_LEVEL_INFO, "Jitney " JITNEY_VERSION " runs this session");
  if (options.wants_profile) logger.write(ORT_LOGGING_LEVEL_WARNING, "Jitney writes no profile");
  if (options.wants_optimized_model)
    logger.write(ORT_LOGGING_LEVEL_WARNING, "Jitney writes no optimized model");
  return result;
}

}  // namespace jitney::ort
