// Learns which settings a session names: in SET, in set_config(), and in its functions' SET clauses.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// The names of the settings that the function sets.
std::vector<std::string> set_clauses_of(Oid function);

void install_setting_hooks();

}  // namespace spindle::pg
