// The growth job: at each site, one worker per database that looks after the tables whose home is there.
//
// Each round it reads the tallies of the nodes that hold those tables, one message per node, and gives a turn to
// the keeper of each table that may need it. With nothing written, a round opens no table.
#pragma once

namespace spindle::pg {

void wake_growth_job();

}  // namespace spindle::pg
