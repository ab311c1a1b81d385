// The course of a statement that changes the schema, or locks tables, at every site in this transaction.
//
// It runs at the origin first, where PostgreSQL checks it, reports errors and notices, and shows what it touches.
// Then the other sites repeat it, all at once. Then the dictionary is brought up to date.
#pragma once

#include "pg/ddl/reach.hpp"
#include "pg/ddl/statement.hpp"

namespace spindle::pg {

void change_schema(const Statement& statement, const Reach& reach);

}  // namespace spindle::pg
