// Building value filters (filters.hpp), at the table's home.
//
// Every node of the table starts an empty filter, which from then on hears of new rows. Each then hashes the rows that
// it has, and all get the sum.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

enum class FilterState : uint8_t { kNoneNeeded, kReady, kNoRoom };

// Builds the table's filters that a node lacks, or that are outdated or full. For the growth job, between its moves.
FilterState renew_filters(Oid relid);

// Before sites stop maintaining an index one after another. None is built again while this transaction lasts.
void drop_filters(Oid index);

}  // namespace spindle::pg
