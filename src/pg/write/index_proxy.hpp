// Stands between PostgreSQL's executor and this site's indexes of a spread table.
//
// It keeps rows that are stored elsewhere out of them, and has each new entry of a unique or exclusion index checked
// against the other nodes' rows (constraints/checks.hpp). A conflict that is no error yet is reported as the index
// itself would report it, so PostgreSQL queues a deferrable constraint's recheck, or starts ON CONFLICT over.
//
// ON CONFLICT looks for a conflict before it inserts, and again as it indexes. A row in the way at another node is
// announced in between. We report it while indexing, and then answer the first look of the next attempt with it.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Call it while a statement has the indexes open, before it indexes a remote row. It does no harm to others.
void wrap_indexes(Relation table);
// The same if the table has constraints that need the origin, and says whether. Until the indexes are open, it may not
// last.
bool wrap_constraint_indexes(Relation table);

// The rows that PostgreSQL indexes next.
struct NewRows {
  std::span<TupleTableSlot* const> rows;
  CommandId command = InvalidCommandId;
  bool speculative = false;
  std::vector<Oid> unchanged = {};  // The indexes in which an update leaves the row's entry as it was, where it was.
};
void expect_entries(NewRows rows);

// PostgreSQL has fetched this row to recheck a deferrable constraint, and turns to the index next.
void expect_recheck(Relation table, const ItemPointerData& row);

// An exclusion check fetches the row that it is told of. Returns false if `tid` is not such a made-up one.
bool fetch_stand_in(const ItemPointerData& tid, TupleTableSlot* row);

// Whether the running ON CONFLICT consults this unique or exclusion index for the row.
bool is_arbiter(Relation table, const TupleTableSlot* row, Oid index);

void announce_conflict(Relation table, const ItemPointerData& with);
// The speculative insertion is over, so the next look is the one that counts.
void confirm_conflict();
void forget_conflict();

}  // namespace spindle::pg
