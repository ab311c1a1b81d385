// PostgreSQL has ten slots for relation cache callbacks, its own and other extensions' included, and ends a process
// that asks for more. So ours all share one.
#pragma once

#include <functional>

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// For the rest of the process. The watcher gets InvalidOid if any relation may have changed, and must not throw.
void watch_relations(std::function<void(Oid relid)> watcher);

}  // namespace spindle::pg
