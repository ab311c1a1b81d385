// The fallback that makes any query work: PostgreSQL plans it at the origin, and its scans of spread tables fetch
// rows from the nodes, with their conditions, columns, order and limit applied there.
#pragma once

#include "pg/plan/costs.hpp"

namespace spindle::pg {

// Replaces the paths over the rows stored here with paths over the whole table.
void replace_scan_paths(PlannerInfo* root, RelOptInfo* table, RangeTblEntry* range);

// `used` holds attributes as pull_varattnos collects them.
void refuse_version_columns(const Bitmapset* used);

bool is_site_scan_path(const Path* path);

}  // namespace spindle::pg
