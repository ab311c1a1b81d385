#pragma once

namespace spindle::pg {

// Lets growth draw the cluster's other nodes into a database.
void install_spare_nodes();

}  // namespace spindle::pg
