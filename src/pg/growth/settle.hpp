// Waiting for the growth jobs of all nodes. They work in transactions of their own, so they see only what the
// caller has committed. Both functions raise, with the cause, if a move cannot finish.
#pragma once

#include "core/base/ids.hpp"

namespace spindle::pg {

// Returns when no split, merge or move is due anywhere.
void settle();

// Returns when the node holds no rows, is home to no table, and no site's record names it. That it is leaving must
// have been committed.
void drain_node(core::NodeId node);

}  // namespace spindle::pg
