#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Once the executor has finished. ON CONFLICT DO NOTHING has read the row that made it skip one, and has not locked it.
void note_skipped_inserts(const QueryDesc* query);

}  // namespace spindle::pg
