// Which transaction each process of this site works for.
#pragma once

#include "core/commit/origin.hpp"
#include "pg/catalog/nodes.hpp"

extern "C" {
#include "storage/proc.h"
}

namespace spindle::pg {

// A participant announces this with each request.
void work_for(const core::Origin& origin);

// A participant's origin, a parallel worker's leader's, or else the process's own transaction. Takes no lock, so
// the answer may be a mixture if the process is just passing to another transaction. `site` is this_node().
core::Origin origin_of(const PGPROC& process, NodeId site);

// Whether the process's statement has been trying for its locks for long, in brief attempts. See deadlock/retries.hpp.
void set_retrying(bool retrying);
bool is_retrying(const PGPROC& process);

}  // namespace spindle::pg
