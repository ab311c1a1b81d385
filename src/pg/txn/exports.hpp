// The time of a snapshot that one session exports and another imports. PostgreSQL passes on only this site's part.
#pragma once

#include <optional>

#include "pg/history/clock.hpp"

namespace spindle::pg {

// The time of this backend's transaction, or none once that has ended.
void offer_time(std::optional<Timestamp> time);

// Before the import, which then fails if the exporter has moved on. None unless its transaction has a single time.
std::optional<Timestamp> exported_time(const char* snapshot_id);

}  // namespace spindle::pg
