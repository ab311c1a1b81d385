// Changes of placement that a schema change needs at once.
//
// Both run inside the caller's transaction, which holds AccessExclusiveLock on the table at every node, and both
// record the result at every node. The table's columns must be the same at all nodes when they are called.
#pragma once

#include "core/base/ids.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Moves every row to one node. It reads no key, so the key's columns may already have changed.
void gather_table(Oid relid);
void gather_table_at(Oid relid, core::NodeId destination);

// Gives the table another key, or none, and moves the rows that no longer lie where they belong. It reads no bound of
// the old key, so its columns may already be gone. `declared`: the key stays when the primary key changes.
void rekey_table(Oid relid, std::vector<std::string> key, bool declared);

}  // namespace spindle::pg
