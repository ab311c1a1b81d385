// A parallel worker has no part in the transaction at other nodes, so a function that ran a query there could not
// reach their rows. A plan that calls such a function runs without workers, once any table is spread.
// So it does under SERIALIZABLE, which would not hear of what the function read.
#pragma once

namespace spindle::pg {

void install_parallel_mode();

}  // namespace spindle::pg
