// Large objects are rows of a catalog, which clients reach through built-in functions that cannot be replaced. So
// they all stay at one node, the one that made the first, and the others refuse rather than seem to have none.
#pragma once

#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

// False if the node is down.
bool keeps_large_objects(NodeId node);

void install_large_objects();

}  // namespace spindle::pg
