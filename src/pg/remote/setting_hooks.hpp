// Learns which settings a session names: in SET, in set_config(), and in its functions' SET clauses.
#pragma once

namespace spindle::pg {

void install_setting_hooks();

}  // namespace spindle::pg
