// Checks the foreign keys of many rows with one request to each node that holds their parents.
//
// It only ever confirms. A row that it has doubts about is left to PostgreSQL's own check, which waits, follows
// updates and reports violations.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Takes whole rows as RowCodec writes them. Says of each whether all its parents are now locked FOR KEY SHARE.
std::vector<bool> lock_parents(Relation child, std::span<const std::string_view> rows);

bool references_spread_table(Oid relid);

}  // namespace spindle::pg
