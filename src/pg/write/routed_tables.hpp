// Puts the table proxy under the spread tables that a statement writes or locks.
//
// The catalogs go on saying heap, so tools see ordinary tables and other statements pay nothing. Only this backend's
// cached relation is switched. It is held open so that it cannot be dropped from the cache, and is switched again
// whenever an invalidation rebuilds it.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// One statement's claim on the proxy. The proxy stays on afterwards, for deferred triggers.
class RoutedWrites {
 public:
  explicit RoutedWrites(const TableAmRoutine* proxy);
  RoutedWrites(const RoutedWrites&) = delete;
  RoutedWrites& operator=(const RoutedWrites&) = delete;
  ~RoutedWrites();

  // The caller has locked the table.
  void add(Oid relid);

  void set_executor(const EState* executor) { executor_ = executor; }
  [[nodiscard]] const EState* executor() const { return executor_; }

  void return_system_columns() { returns_system_columns_ = true; }
  [[nodiscard]] bool returns_system_columns() const { return returns_system_columns_; }

 private:
  const TableAmRoutine* proxy_;
  const EState* executor_ = nullptr;
  bool returns_system_columns_ = false;
  std::vector<std::shared_ptr<int>> claims_;  // Shared, since after an abort this object may outlive the table's hold.
};

// The indexes that the running ON CONFLICT consults for this row: none for all.
std::vector<std::string> conflict_arbiters(Relation table, const TupleTableSlot* row);

// Whether a RETURNING list shows a ctid, xmin or the like, which only a row's node can tell.
bool system_columns_are_returned();

// Lets go of the tables that nothing needs any more. DDL refuses a table that is open, and builds indexes on heap only.
void release_idle_tables();
// A rollback makes deferred triggers due again if they had fired within its savepoint.
void hold_tables_with_triggers_due();
// On the end of a savepoint of that level, or with 1 of the transaction.
void release_tables(int level);
void hand_tables_to_outer_savepoint(int level);

// Throws if a statement may have written past the proxy.
void check_proxy_held();

void install_routed_tables();

}  // namespace spindle::pg
