// Relations that a query fills: CREATE TABLE AS, SELECT INTO and materialized views.
//
// PostgreSQL runs the query once, at the origin, and stores the rows there. A table then splits like any other. A
// materialized view stays whole, at the node that last refreshed it.
#pragma once

#include "pg/ddl/statement.hpp"

namespace spindle::pg {

// Also under EXPLAIN.
void create_from_query(const Statement& statement);
// Whether it is CREATE TABLE (LIKE t), where only this site has t. That can be shared in the same way.
bool only_copies_own_columns(Node* tree);
void refresh_materialized_view(const Statement& statement);

}  // namespace spindle::pg
