// Reading and changing a table's placement across sites.
#pragma once

#include "core/placement/placement.hpp"
#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

// The latest placement, from the table's home. Adjusts nothing here.
core::Placement latest_placement(Oid relid);

// Adjusts this site's image from the table's home, if that can be reached. Returns whether the image was stale.
bool consult_home(Oid relid);

// Records a placement at these nodes, as part of this transaction. They must include the home and every node whose
// stamp changed; and every node, if the key or the home changed. The caller keeps other changes out: by running at
// the home under its lock for changes, or by AccessExclusiveLock at every node.
void publish_placement(Oid relid, const core::Placement& placement, std::span<const NodeId> nodes);

}  // namespace spindle::pg
