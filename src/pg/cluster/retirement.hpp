// What a site does once it is no member of a database. Its tables are empty, and would answer as if they were
// whole, so they are dropped.
//
// A site that was dropped while it was down, or whose joining failed at the last moment, does not know. So a job
// asks the other members whether they list this site, and retires it if they do not.
#pragma once

#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

// As part of this transaction. Waits for that node's transactions that use a table. Throws if it holds rows.
void retire(NodeId node);

}  // namespace spindle::pg
