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

  void allow_partition_changes() { changes_partitions_ = true; }
  [[nodiscard]] bool changes_partitions() const { return changes_partitions_; }

 private:
  const TableAmRoutine* proxy_;
  const EState* executor_ = nullptr;
  bool changes_partitions_ = false;
  std::vector<std::shared_ptr<int>> claims_;  // Shared, since after an abort this object may outlive the table's hold.
};

// The indexes that the running ON CONFLICT consults for this row: none for all.
std::vector<std::string> conflict_arbiters(Relation table, const TupleTableSlot* row);

// Whether a row that is inserted now may be one that an update takes from another partition.
bool rows_may_change_partition();

// Lets go of the tables that nothing needs any more. DDL refuses a table that is open, and builds indexes on heap only.
void release_idle_tables();
// On the end of a savepoint of that level, or with 1 of the transaction.
void release_tables(int level);
void hand_tables_to_outer_savepoint(int level);

// Throws if a statement may have written past the proxy.
void check_proxy_held();

void install_routed_tables();

}  // namespace spindle::pg
