// The backend that works for another site's transaction. See protocol.hpp.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

void install_participant();

void advance_command_counter_to(CommandId command);

}  // namespace spindle::pg
