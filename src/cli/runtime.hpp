#pragma once

#include <string_view>

#include "cli/cluster.hpp"
#include "cli/process.hpp"

// A cluster's runtime is a private view of the installed PostgreSQL with the extension added, so that nothing needs
// installing and the servers never read the build directory. PostgreSQL finds its libraries and shared files relative
// to its own executable: the runtime repeats the installation's absolute layout, with a copy of that executable and of
// the extension, and symbolic links to everything else.
namespace spindle::cli {

// A program of the PostgreSQL that this was built against.
fs::path installed_program(std::string_view name);

// Runs the runtime's server on a data directory. The server wants its `mode` options, such as --single, first.
Command server_command(const Cluster& cluster, const fs::path& data, const Command& mode = {});

void append_settings(Command& server, const Settings& settings);

// Creates the runtime or brings it up to date. Running servers keep the code that they have loaded.
void refresh_runtime(const Cluster& cluster);

}  // namespace spindle::cli
