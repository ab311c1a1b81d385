// What growth needs to know of this site's records, besides the placements in them.
#pragma once

#include "core/placement/placement.hpp"
#include "pg/base/error.hpp"

namespace spindle::pg {

// Whether this node holds, under the snapshot or else now, the rows that the placement gives it.
bool agrees_with(Oid relid, const core::Placement& placement, Snapshot snapshot = nullptr);

// For a node that does not, though the placement is the latest.
Error move_in_doubt(core::NodeId node);

// The transaction that last wrote the record.
TransactionId record_writer(Oid relid);

}  // namespace spindle::pg
