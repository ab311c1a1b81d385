// PostgreSQL's own client programs, from the directory of the running server.
#pragma once

#include "pg/remote/connection.hpp"

namespace spindle::pg {

// Runs one against `server` and returns its output. Throws its complaint if it fails. Cancelling ends it.
std::string run_program(const std::string& name, const Address& server, std::vector<std::string> arguments);

}  // namespace spindle::pg
