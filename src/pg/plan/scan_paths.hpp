// The fallback that makes any query work: PostgreSQL plans it at the origin, and its scans of spread tables fetch
// rows from the nodes, with their conditions, columns, order and limit applied there.
#pragma once

#include "pg/plan/costs.hpp"

namespace spindle::pg {

// Replaces the paths over the rows stored here with paths over the whole table. A cursor's can go backwards, and
// know their rows' ctids.
void replace_scan_paths(PlannerInfo* root, RelOptInfo* table, RangeTblEntry* range, bool for_cursor);

bool is_site_scan_path(const Path* path);

}  // namespace spindle::pg
