// Asking every node of a table for the rows that conflict with some entries, committed or not.
#pragma once

#include "core/commit/origin.hpp"
#include "pg/constraints/constraint_index.hpp"
#include "pg/rows/remote_tid.hpp"

namespace spindle::pg {

struct Sought {
  ConstraintIndexPtr index;
  std::string entry;
};

// Who is still to decide whether a row exists.
struct Writer {
  TransactionId xid = InvalidTransactionId;  // At the row's node.
  uint32_t speculation = 0;
  std::optional<core::Origin> inserter;  // Unless it is deleting the row, or has prepared.
  CommandId command = InvalidCommandId;

  static auto fields(auto& self) { return std::tie(self.xid, self.speculation, self.inserter, self.command); }
};

struct Match {
  uint32_t sought = 0;  // Its position in the question.
  RowPlace place;
  std::string entry;
  bool ours = false;
  bool may_be_itself = false;  // The row that the sought entry came from would match too.
  std::optional<Writer> writer;

  static auto fields(auto& self) {
    return std::tie(self.sought, self.place, self.entry, self.ours, self.may_be_itself, self.writer);
  }
};

// One message to each node for each table, and no waiting for writers. Rows that move meanwhile are not missed.
// The matches are in the order of `sought`. The nodes' value filters hear of those that are this transaction's.
std::vector<Match> probe(std::span<const Sought> sought);
// For conflicts that can be at one node only, which this transaction keeps from losing rows.
std::vector<Match> probe_at(NodeId node, std::span<const Sought> sought);

// Waits as for a row lock, so deadlocks are found and lock_timeout applies.
void await_writer(const Match& match);

}  // namespace spindle::pg
