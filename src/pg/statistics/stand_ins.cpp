#include "pg/statistics/stand_ins.hpp"

#include "pg/base/relation_changes.hpp"
#include "pg/compat.hpp"

namespace spindle::pg {
namespace {

// Within the first file of a table, past which even a prefetch would fail.
constexpr double kPagesOfLargestMember = 10'000;

const TableAmRoutine& heap() { return *GetHeapamTableAmRoutine(); }

}  // namespace

StandIns::Table::Table(Oid relid, const Sample& sample, BlockNumber pages)
    : relation(relid, NoLock), sample(sample), pages(pages) {}

StandIns::StandIns(const std::vector<std::pair<Oid, const Sample*>>& samples) {
  if (current_ != nullptr) throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "ANALYZE cannot be executed from ANALYZE"};
  [[maybe_unused]] static const bool kIsWatching = [] {
    watch_relations(switch_methods);
    return true;
  }();
  double most_rows = 1;
  for (const auto& [relid, sample] : samples) most_rows = std::max(most_rows, sample->size.rows);
  const double pages_per_row = (samples.size() > 1 ? kPagesOfLargestMember : 1) / most_rows;
  for (const auto& [relid, sample] : samples) {
    tables_.emplace_back(relid, *sample, std::max(std::lround(sample->size.rows * pages_per_row), 1L));
  }
  current_ = this;
  switch_methods(InvalidOid);
}

StandIns::~StandIns() {
  current_ = nullptr;
  for (Table& table : tables_) table.relation->rd_tableam = table.own_method;
}

// Again after each invalidation, which brings back the method that the catalog names.
void StandIns::switch_methods(Oid relid) {
  if (current_ == nullptr) return;
  for (Table& table : current_->tables_) {
    if (relid == InvalidOid || relid == table.relation->rd_id) table.relation->rd_tableam = method();
  }
}

StandIns::Table& StandIns::table_of(Relation relation) {
  return *std::ranges::find(current_->tables_, relation, [](const Table& table) { return table.relation.get(); });
}

// An index expression may read its own table, and must then find the pages that are really there.
TableScanDesc StandIns::begin_scan(Relation relation, Snapshot snapshot, int key_count, ScanKeyData* keys,
                                   ParallelTableScanDesc parallel, uint32 flags) {
  Table& table = table_of(relation);
  if ((flags & SO_TYPE_ANALYZE) != 0) {
    table.rows_read = 0;
  } else {
    relation->rd_tableam = table.own_method;
  }
  return heap().scan_begin(relation, snapshot, key_count, keys, parallel, flags);
}

// The first page that is visited yields all the rows. Each counts for its share of the table.
bool StandIns::next_row(TableScanDesc scan, double* live, TupleTableSlot* slot) {
  Table& table = table_of(scan->rs_rd);
  if (table.rows_read == table.sample.rows.size()) {
    *live += table.sample.size.rows / table.pages;
    return false;
  }
  core::Reader row{table.sample.rows[table.rows_read++]};
  table.codec.read(row, slot);
  HeapTuple stored = call([=] { return ExecFetchSlotHeapTuple(slot, true, nullptr); });
  ItemPointerSet(&stored->t_self, 0, FirstOffsetNumber);
  return true;
}

const TableAmRoutine* StandIns::method() {
  static const TableAmRoutine kMethod = [] {
    TableAmRoutine method = heap();
    method.relation_size = [](Relation relation, ForkNumber fork) -> uint64 {
      return fork == MAIN_FORKNUM ? uint64{table_of(relation).pages} * BLCKSZ : heap().relation_size(relation, fork);
    };
    method.scan_begin = begin_scan;
    method.scan_analyze_next_block = compat::pass_over_sampled_page;
    method.scan_analyze_next_tuple = [](TableScanDesc scan, auto /*horizon*/, double* live, double* /*dead*/,
                                        TupleTableSlot* slot) {
      return entry([=] { return next_row(scan, live, slot); });
    };
    return method;
  }();
  return &kMethod;
}

}  // namespace spindle::pg
