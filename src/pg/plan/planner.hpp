// Where PostgreSQL's planner meets spread tables. A statement without any is planned as if we were not there.
#pragma once

namespace spindle::pg {

void install_planner();

}  // namespace spindle::pg
