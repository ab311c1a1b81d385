#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "cli/files.hpp"

// Programs run here as server_account(), each in a session of its own and with none of the caller's open files.
namespace spindle::cli {

using Command = std::vector<std::string>;

struct Outcome {
  bool succeeded;
  std::string output;  // Standard output and standard error together.
};

// Waits for the program to end.
Outcome run(const Command& command, std::string_view input = {});

// Leaves the program running; it outlives this one.
pid_t launch(const Command& command, const File& output);

// Whether a launched program has ended. Once true, must not be asked again.
bool has_ended(pid_t child);

// The arguments of a live process. None for one that is gone, or dead but not yet reaped.
Command command_of(pid_t process);

// Becomes the program, as the caller and with the caller's files.
[[noreturn]] void become(const Command& command);

// Unsets PGOPTIONS and its kin, which would otherwise redirect our connections and those between the servers.
void forget_postgres_environment();

}  // namespace spindle::cli
