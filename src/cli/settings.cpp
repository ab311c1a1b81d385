#include "cli/settings.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <string_view>

#include "cli/failure.hpp"

namespace spindle::cli {
namespace {

// These would move a site's files, open it to the network or weaken its authentication.
constexpr auto kManagedNames = std::to_array<std::string_view>(
    {"config_file", "data_directory", "dynamic_library_path", "extension_control_path", "external_pid_file", "hba_file",
     "ident_file", "include", "include_dir", "include_if_exists", "listen_addresses", "password_encryption", "port"});

bool is_setting_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
  });
}

// Base 0 reads numbers as the server does. What is no number is left for the server to refuse.
long to_number(const std::string& value) { return std::strtol(value.c_str(), nullptr, 0); }

std::string quoted(std::string_view value) {
  std::string literal = "'";
  for (const char letter : value) {
    if (letter == '\'' || letter == '\\') literal += letter;
    literal += letter;
  }
  return literal + "'";
}

}  // namespace

Settings parse_settings(const std::vector<std::string>& assignments) {
  Settings settings;
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    std::string name = assignment.substr(0, equals);
    if (equals == std::string::npos || !is_setting_name(name) || assignment.find('\n') != std::string::npos) {
      fail("--set needs NAME=VALUE on one line, not \"{}\"", assignment);
    }
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (std::ranges::count(kManagedNames, name) != 0) fail("--set cannot change {}: spindle manages it", name);
    settings[name] = assignment.substr(equals + 1);
  }
  return settings;
}

Settings effective_settings(const Settings& chosen) {
  Settings settings = chosen;
  settings.insert({{"listen_addresses", "127.0.0.1"},
                   {"unix_socket_directories", ""},
                   {"max_connections", "300"},
                   {"max_worker_processes", "64"}});

  // Any connection may be a participant with a transaction to prepare.
  const std::string& connections = settings["max_connections"];
  const std::string& prepared = settings.try_emplace("max_prepared_transactions", connections).first->second;
  if (to_number(prepared) < to_number(connections)) {
    fail("max_prepared_transactions ({}) must be at least max_connections ({})", prepared, connections);
  }

  // Naming a library twice loads it once.
  std::string& libraries = settings["shared_preload_libraries"];
  libraries = libraries.empty() ? "spindle" : "spindle," + libraries;
  return settings;
}

std::string to_config_file(const Settings& settings) {
  std::string text = "# Written by `spindle up`. Change it with --set, or one site with ALTER SYSTEM.\n";
  for (const auto& [name, value] : settings) text += fmt::format("{} = {}\n", name, quoted(value));
  return text;
}

}  // namespace spindle::cli
