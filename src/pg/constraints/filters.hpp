// Which node has the row with a value of a unique index.
//
// Every node of a table keeps a *value filter* of all nodes' values in such an index. A writer asks them all about a
// new value anyway, and tells them where it is before it commits. So a filter may name a node too many, but omits
// none. Moves tell nobody: a filter serves one *generation* of the placement, and the table's home then builds
// another (filter_builds.hpp). Without a filter, a look-up asks every node.
#pragma once

#include "core/placement/placement.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/constraints/constraint_index.hpp"
#include "pg/history/clock.hpp"

namespace spindle::pg {

// It grows whenever rows move.
uint64_t generation_of(const core::Placement& placement);

// Adds one column's value to the hash of an entry, which starts as 0.
uint64_t hash_value(uint64_t hash, Oid function, Oid collation, Datum value);
// None if a value is NULL, which no look-up finds.
std::optional<uint64_t> hash_entry(const ConstraintIndex& index, const Datum* values, const bool* nulls);

// The nodes that may have such a row at `time`, or with 0 now. Asks one node if this one holds none of the table.
std::vector<NodeId> nodes_with_value(Oid index, uint64_t hash, const core::Placement& placement, Timestamp time);

// Whether this site must hear of the index's new entries. Ask once they are stored: a later build finds them itself.
bool keeps_filter(Oid index);

struct StoredEntry {
  NodeId node;
  std::string_view entry;
};
void tell_filters(std::span<const NodeId> keepers, const ConstraintIndex& index, const core::Placement& placement,
                  std::span<const StoredEntry> entries);

}  // namespace spindle::pg
