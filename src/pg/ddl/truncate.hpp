// TRUNCATE. The origin checks it, finds what it cascades to and fires its triggers; the others only empty their tables.
#pragma once

#include "pg/ddl/statement.hpp"

namespace spindle::pg {

void install_truncate();
void truncate_everywhere(const Statement& statement);

// Gives a table or materialized view new, empty storage at this site. The caller holds AccessExclusiveLock.
void discard_stored_rows(Oid relid);

}  // namespace spindle::pg
