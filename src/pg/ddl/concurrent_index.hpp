// CREATE INDEX CONCURRENTLY, at one node after another.
#pragma once

#include "pg/ddl/node_sessions.hpp"

namespace spindle::pg {

// As on one server, a failure leaves the index behind, marked invalid, for DROP INDEX or REINDEX to deal with.
void create_index_concurrently(const Statement& statement);

// For indexes that every node has just built and committed. If it finds a duplicate, it leaves them invalid.
void validate_concurrently_built(const std::vector<Oid>& indexes, const NodeSessions& nodes);

}  // namespace spindle::pg
