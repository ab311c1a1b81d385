// The one process per site that keeps a worker running for each job in each scalable database.
//
// Only a session in a database can tell whether it is scalable. So when the launcher starts, it sends a short-lived
// scout into each database; after that, a database that becomes scalable announces itself with start_workers().
#pragma once

namespace spindle::pg {

void install_launcher();

}  // namespace spindle::pg
