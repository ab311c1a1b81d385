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

// Asks the transaction's origin.
core::Verdict verdict_on(const core::GlobalId& id);

// Deletes the decisions that no participant can ask for any more.
void forget_finished_decisions();

// The gids that are prepared in this database at a node, and have been for that long.
std::vector<std::string> prepared_at(NodeId node, std::chrono::milliseconds age);

}  // namespace spindle::pg
