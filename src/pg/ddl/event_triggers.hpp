// Event triggers fire at the origin alone, and around the statement's work at all sites. PostgreSQL would fire them
// around its work here, when the DDL and queries in them would still find the old schema elsewhere.
#pragma once

#include "pg/base/handles.hpp"

namespace spindle::pg {

void fire_start_triggers(Node* statement);

// `work` runs the statement as a subcommand. Then sql_drop and ddl_command_end fire.
void with_end_triggers(Node* statement, const std::function<void()>& work);

}  // namespace spindle::pg
