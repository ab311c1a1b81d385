// Sends new rows to the nodes that they belong at.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Sends a row that does not belong here along with others, at the latest in flush_inserts(). If the row's ctid
// is a ticket, that is filled by then.
void queue_insert(Relation table, TupleTableSlot* row, CommandId command);

// Waits until every queued row is stored, and checks the new rows' entries at the other nodes. Throws if one is
// refused. Due before anything could look for them.
void flush_inserts();
// The same, once the statement's AFTER triggers have fired.
void flush_last_inserts();

// On the rollback of a savepoint of that level, or with 1 of the transaction.
void discard_inserts(int level);

struct SentRow {
  bool conflict;
  ItemPointerData tid;  // Of the new row, or of the one that it conflicts with.
  TransactionId xmin = InvalidTransactionId;
};

// Stores a row now, and says where. Empty if it belongs here, which is left to the caller.
// With `arbiters`, the indexes of ON CONFLICT, a conflict is no error.
std::optional<SentRow> send_insert(Relation table, TupleTableSlot* row, CommandId command,
                                   const std::optional<std::vector<std::string>>& arbiters = std::nullopt);

}  // namespace spindle::pg
