// An origin's side of a routine that runs at another node.
#pragma once

#include "pg/catalog/nodes.hpp"
#include "pg/routines/key.hpp"

namespace spindle::pg {

// Empty if the routine is to run here after all. Either way gives the result that one server would.
std::optional<Datum> run_at_key(const KeyDeclaration& declaration, FunctionCallInfo fcinfo);

Datum run_at_node(NodeId other, FunctionCallInfo fcinfo);

// After notifications, so that its callback runs before theirs.
void install_routine_commits();

}  // namespace spindle::pg
