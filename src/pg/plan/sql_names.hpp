// The names by which a step refers to functions, operators and types. Sites read it with search_path pg_catalog.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Empty for what a site must not run: anything that is not immutable, or is written in SQL or a procedural language
// by a user, and so may read tables or settings whatever it declares.
std::optional<std::string> function_name(Oid function);
std::optional<std::string> aggregate_name(Oid aggregate);
std::optional<std::string> operator_name(Oid operation);

std::string type_name(Oid type);

void install_type_name_watch();

}  // namespace spindle::pg
