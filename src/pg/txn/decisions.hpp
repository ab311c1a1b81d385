// An origin's record, in sd.decision, of the distributed transactions that it committed. No record means abort.
#pragma once

#include "core/commit/recovery.hpp"
#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

// GlobalId::boot of this site's transactions.
uint64_t boot_id();

// The current transaction's id, for which it is given an xid.
core::GlobalId current_global_id();

// Makes the current transaction's own commit the decision.
void record_decision(const core::GlobalId& id, std::span<const NodeId> participants, core::Timestamp time);

// The decision of a transaction that its client has prepared here. It takes effect if that commits.
struct PendingDecision {
  std::string gid;
  std::vector<NodeId> participants;  // Those that are still members.
  ItemPointerData row{};

  // Empty if the transaction wrote at no other node.
  static std::optional<PendingDecision> of(TransactionId prepared);
  // Durable once the transaction has committed.
  void set_time(core::Timestamp time) const;
};

// Asks the transaction's origin.
core::Verdict verdict_on(const core::GlobalId& id);

// Deletes the decisions that no participant can ask for any more.
void forget_finished_decisions();

// The gids that are prepared in this database at a node, and have been for that long.
std::vector<std::string> prepared_at(NodeId node, std::chrono::milliseconds age);

}  // namespace spindle::pg
