// Statements that commit as they go, and so cannot be part of a distributed transaction: VACUUM, ANALYZE outside a
// transaction block, CLUSTER and REINDEX of many tables, and indexes made, rebuilt or dropped CONCURRENTLY.
//
// They run here and then at one node after another, each time over a connection of their own and holding no lock on
// the table anywhere else.
#pragma once

#include "pg/ddl/reach.hpp"
#include "pg/ddl/statement.hpp"

namespace spindle::pg {

// Whether a statement's boolean option is given and on.
bool has_option(const List* options, std::string_view name);

bool commits_as_it_goes(const Statement& statement);
void run_node_by_node(const Statement& statement, const Reach& reach);

}  // namespace spindle::pg
