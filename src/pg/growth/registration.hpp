#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Makes a new, empty table scalable, once this transaction has created it at every node: one segment, keyed by the
// primary key, recorded everywhere. Its home is this node, unless this one is a client or is leaving. A materialized
// view always starts here, where its rows were computed.
void register_table(Oid relid);

}  // namespace spindle::pg
