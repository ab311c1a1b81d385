// COPY FROM into a table with a serial or identity column whose sequence has its home at another node.
//
// COPY would take identities from this site's copy of the sequence, and give up batching for a serial column. No hook
// runs between its setup and its first row, so we call those two steps ourselves and mend the defaults in between.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// The caller has locked the table.
bool has_remote_defaults(Oid relid);

// Returns the number of rows. `text` is the statement's source.
uint64_t copy_with_remote_defaults(const CopyStmt& statement, Oid relid, const char* text);

}  // namespace spindle::pg
