// Finds, among a scan's conditions, equalities on all the columns of a unique index that has value filters.
#pragma once

#include "pg/plan/expression_writer.hpp"

namespace spindle::pg {

// The arguments are those of describe_use().
std::optional<UniqueValue> find_unique_value(Oid relid, Index varno, const List* conditions, ExpressionWriter& writer);

}  // namespace spindle::pg
