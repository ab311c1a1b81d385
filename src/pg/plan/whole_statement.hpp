// Plans that send a statement whole.
//
// Routed: a query whose rows may all be at one node runs there, and otherwise falls back on PostgreSQL's plan.
// Shipped: an UPDATE or DELETE runs at the nodes that hold its rows, when that cannot differ from one server.
// A look-up by the whole key and a shipped write need no fallback, and so skip PostgreSQL's planner.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Null if the statement is neither. `plan_normally` is called at most once, and may change the query.
PlannedStmt* plan_whole_statement(Query* query, const std::function<PlannedStmt*()>& plan_normally);

}  // namespace spindle::pg
