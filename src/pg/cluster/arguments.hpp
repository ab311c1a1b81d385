// Checks that the functions for nodes and databases share.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Throws unless a superuser calls, outside a transaction block: these functions commit their work step by step.
void begin_administration(const char* function);

// Throws if the argument is NULL.
Datum required_argument(FunctionCallInfo fcinfo, int position, const char* name);
std::string required_text(FunctionCallInfo fcinfo, int position, const char* name);
std::optional<std::string> optional_text(FunctionCallInfo fcinfo, int position);

// Throws unless it could be an identifier. `kind`: "node" or "database".
void check_name(const std::string& name, const char* kind);

}  // namespace spindle::pg
