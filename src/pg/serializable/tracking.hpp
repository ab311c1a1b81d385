// Gathers the footprint of a SERIALIZABLE transaction at its origin. A savepoint's rollback takes nothing out of it:
// the client has seen what was read.
#pragma once

#include "core/reads/row_set.hpp"
#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

// Whether the current transaction is SERIALIZABLE, in a scalable database. The rest is called only then.
bool is_tracking();

// These ignore catalogs, the dictionary and temporary tables.
void note_read(Oid relid, const core::RowSet& rows, std::span<const NodeId> nodes);
void note_read_here(Oid relid, const core::RowSet& rows);
// These two take a partitioned table for all its partitions.
void note_full_read(Oid relid);
void note_write(Oid relid);
void note_schema_change();

// Before a statement that may truncate, rewrite or drop a table, after which its rows cannot be compared. The locks
// that this takes last as long as that statement's effect.
void validate_reads_early();
// Before the transaction commits or prepares. Throws if it may not.
void validate_tracked();
void forget_tracked();

}  // namespace spindle::pg
