// COPY reads and writes its table without the planner, so it needs its own way to the rows of other nodes.
#pragma once

namespace spindle::pg {

void install_copy();

}  // namespace spindle::pg
