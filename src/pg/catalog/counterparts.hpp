// Stands in for built-in functions that would look at this site only.
//
// PostgreSQL calls its built-in functions directly, but asks their support function to simplify each call first.
// Ours replaces the call by one of the same name in schema sd. Unlike a planner hook, that costs other statements
// nothing, and also sees inlined functions, default arguments, constraints, the defaults of COPY and the arguments
// of CALL and EXECUTE.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

Oid counterpart_of(Oid builtin);

// The body of a support function. A call for which `needed` is false stays as it is.
Datum simplify_to_counterpart(FunctionCallInfo fcinfo, bool (*needed)(const FuncExpr& call));

// In a counterpart: throws unless the caller may execute the built-in function. Returns its name.
std::string_view check_builtin_privilege(FunctionCallInfo fcinfo);

// Gives the built-in functions back their own behaviour, without which the extension cannot be dropped.
void release_builtins();

}  // namespace spindle::pg
