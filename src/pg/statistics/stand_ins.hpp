// Has PostgreSQL's own ANALYZE read samples of whole tables in place of the rows stored here.
//
// So every kind of statistics comes out as on one server: those of expression indexes, CREATE STATISTICS, partitioned
// tables and types that analyze themselves too. The tables' access method is switched meanwhile, as for writes.
#pragma once

#include <list>

#include "pg/base/handles.hpp"
#include "pg/rows/row_codec.hpp"
#include "pg/statistics/sample.hpp"

namespace spindle::pg {

class StandIns {
 public:
  // The tables are locked heaps, and the samples outlive this object.
  explicit StandIns(const std::vector<std::pair<Oid, const Sample*>>& samples);
  StandIns(const StandIns&) = delete;
  StandIns& operator=(const StandIns&) = delete;
  ~StandIns();

 private:
  struct Table {
    Table(Oid relid, const Sample& sample, BlockNumber pages);

    OpenRelation relation;
    const TableAmRoutine* own_method = relation->rd_tableam;
    RowCodec codec{RelationGetDescr(relation.get())};
    const Sample& sample;
    BlockNumber pages;  // ANALYZE weighs the members of a tree by these. They are few, since it visits each.
    size_t rows_read = 0;
  };

  static const TableAmRoutine* method();
  static Table& table_of(Relation relation);
  static void switch_methods(Oid relid);
  static TableScanDesc begin_scan(Relation relation, Snapshot snapshot, int key_count, ScanKeyData* keys,
                                  ParallelTableScanDesc parallel, uint32 flags);
  static bool next_row(TableScanDesc scan, double* live, TupleTableSlot* slot);

  static inline StandIns* current_ = nullptr;
  std::list<Table> tables_;
};

}  // namespace spindle::pg
