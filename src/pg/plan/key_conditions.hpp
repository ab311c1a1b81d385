// Finds, among a scan's conditions, those that say where its rows can be.
#pragma once

#include "pg/plan/expression_writer.hpp"

namespace spindle::pg {

// `conditions` must all hold of the table's rows, which `varno` names. Call it once the writer has finished the SQL.
TableUse describe_use(Oid relid, Index varno, const List* conditions, ExpressionWriter& writer);

// Whether the rows have one value in the first `columns` columns of the key.
bool fixes_key_prefix(const TableUse& use, size_t columns);

}  // namespace spindle::pg
