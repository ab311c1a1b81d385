// CREATE INDEX CONCURRENTLY, at one node after another.
#pragma once

#include "pg/ddl/statement.hpp"

namespace spindle::pg {

// Whether each site can build it on its own. Otherwise the rows may have to be gathered, under a lock.
bool holds_across_sites(const IndexStmt* index);

// As on one server, a failure leaves the index behind, marked invalid, for DROP INDEX or REINDEX to deal with.
void create_index_concurrently(const Statement& statement);

}  // namespace spindle::pg
