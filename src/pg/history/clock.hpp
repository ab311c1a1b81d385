// This site's clock (see core/snapshot/clock.hpp). Every message between sites carries it.
#pragma once

#include "core/snapshot/clock.hpp"

namespace spindle::pg {

using core::Timestamp;

Timestamp physical_time();

// No earlier than any timestamp that this site has given or heard of.
Timestamp read_clock();
void observe_time(Timestamp time);

// Later than all of those, and no earlier than physical time.
Timestamp new_timestamp();

// The same in two halves, for a caller that takes the timestamp under a lock: only the second may write a file.
Timestamp tick_clock();
void keep_clock_above(Timestamp time);

// The clock's first value since the server started.
Timestamp clock_start();

}  // namespace spindle::pg
