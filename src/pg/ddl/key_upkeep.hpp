// Keeping placements right while the schema changes.
//
// A table's key follows its primary key, and its bounds are text that must stay readable and in order.
#pragma once

#include <map>

#include "core/placement/placement.hpp"
#include "pg/ddl/effects.hpp"

namespace spindle::pg {

// Serves one attempt at one statement, at its origin.
class KeyUpkeep {
 public:
  // Before the statement runs anywhere. ALTER TABLE has locked `subject`, and the role owns it.
  void prepare_alter_table(const AlterTableStmt* statement, Oid subject, bool rows_needed_here);
  void prepare_rename(const RenameStmt* statement);
  void prepare_enum_change(const AlterEnumStmt* statement);

  // While it runs here.
  static void release_column(Oid relid, AttrNumber column);

  // Once it has run everywhere.
  void finish(const Effects& effects);

 private:
  void gather(Oid relid, const std::string& reason);
  void prepare_new_type(Oid relid, const AlterTableCmd* command);
  void gather_tables_keyed_by(Oid type);

  std::map<Oid, core::Placement> respelled_;
  std::map<Oid, std::vector<std::string>> suspended_keys_;  // Declared ones, whose columns change type.
  std::vector<Oid> borrowed_;
  std::vector<std::string> notices_;
};

// Gives a placement's next version to every node. The caller holds AccessExclusiveLock everywhere.
void republish(Oid relid, core::Placement placement);

// Moves the rows of a table that lies here to its home, if this node is not meant to store rows.
void hand_over_if_client(Oid relid);

}  // namespace spindle::pg
