// The address of a node: a libpq URL or connection string, with a password in it.
#pragma once

#include <map>

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Its options by keyword. Throws if it is malformed, without repeating it.
std::map<std::string, std::string> parse_url(const std::string& url);

}  // namespace spindle::pg
