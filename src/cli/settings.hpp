#pragma once

#include <map>
#include <string>
#include <vector>

namespace spindle::cli {

// Server settings by lower-case name.
using Settings = std::map<std::string, std::string>;

// Parses the user's NAME=VALUE arguments. Only a server can tell whether it knows the name and accepts the value.
Settings parse_settings(const std::vector<std::string>& assignments);

// The user's choices, completed with what every site needs. Fails if they rule out a working site.
Settings effective_settings(const Settings& chosen);

// In the syntax of postgresql.conf.
std::string to_config_file(const Settings& settings);

}  // namespace spindle::cli
