// The values with which ADD COLUMN and ALTER COLUMN TYPE fill the rows that a table already has.
//
// Most expressions mean the same at every site. A default that one server would evaluate once, such as now(), is
// evaluated at the origin and sent as a constant. For anything else, such as nextval() or a user's function that may
// read other tables, the rows have to come to the origin.
#pragma once

#include <tuple>

#include "pg/base/handles.hpp"

namespace spindle::pg {

struct FixedDefault {
  int command = 0;  // The position of an ADD COLUMN in its ALTER TABLE.
  std::optional<std::string> value;
  static auto fields(auto& self) { return std::tie(self.command, self.value); }
};

struct ColumnValues {
  std::vector<FixedDefault> fixed_defaults;
  bool need_origin = false;
};

// The table is locked, and the role owns it.
ColumnValues plan_column_values(const AlterTableStmt* statement, Oid relid, const char* source);

// Makes each of those columns start with its constant, and then receive the default that was written.
void fix_defaults(AlterTableStmt* statement, std::span<const FixedDefault> defaults);

// Null if the column has no constraint of that type.
Constraint* constraint_of(const ColumnDef* column, ConstrType type);

}  // namespace spindle::pg
