// Upholds unique and exclusion constraints across nodes, at the origin.
//
// A row is stored first, and its entries are then looked for at every node, many at a time. A committed row, or a
// second one of this transaction, is a violation. Another's uncommitted row is overtaken (unchecked.hpp) or waited
// for. A new version with the same entry at the same node needs no check, since others wait for the old one.
#pragma once

#include "pg/constraints/probe.hpp"

namespace spindle::pg {

inline constexpr size_t kBatchEntries = 1000;

// For a row that this command has stored or queued. Once is_batch_full(), check before noting more.
void note_entry(Sought entry, CommandId command);
bool is_batch_full();
// For a speculative insertion that is taken back: the count before it, and forgetting what was noted since.
size_t noted_count();
void forget_noted_from(size_t first);
// Throws on a violation. The rows noted at this savepoint level must have been stored by now.
void check_noted_entries();
// On the rollback of a savepoint of that level, or with 1 of the transaction.
void discard_noted_entries(int level);

// The one node at which an entry can meet conflicts, if that is so.
std::optional<NodeId> only_node_for(const Sought& entry, NodeId row_node);
// Deferrable constraints, once the rows are stored: the positions of those that need a recheck. Waits for no one.
std::vector<size_t> entries_in_doubt(std::span<const Sought> entries, std::optional<NodeId> only_node);
// The recheck, which throws on a violation.
void recheck(const Sought& entry, const RowPlace& row);

// ON CONFLICT: a row in the way of one with these entries. Waits until there certainly is one, or none.
std::optional<RowPlace> find_row_in_way(std::span<const Sought> entries);
// Then, once the row is stored: whether it may stay, since another may have come between. Waits for no one.
bool may_stay(const Sought& entry, CommandId command);

// A new index: throws as its build would if these entries of existing rows conflict with other rows.
void check_existing_entries(std::span<const Sought> entries);

}  // namespace spindle::pg
