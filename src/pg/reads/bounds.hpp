// Bounds on a table's columns, as the origin writes them and as a site tests them.
#pragma once

#include "core/reads/row_set.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

// `column <strategy> value`, or `column <strategy> ANY (value)`, by the column's default order and its collation.
struct Comparison {
  AttrNumber column = InvalidAttrNumber;
  StrategyNumber strategy = InvalidStrategy;
  Oid type = InvalidOid;  // The right operand's, as the operator declares it.
  NullableDatum value{};
  bool is_list = false;
};

core::RowSet rows_meeting(Oid relid, const Comparison& comparison);

// Leaves out the bounds that might mean something else than they did at the origin. The keys
// point into the box and the current memory context.
std::vector<ScanKeyData> scan_keys(Relation table, const core::Box& box);

}  // namespace spindle::pg
