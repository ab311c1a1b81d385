// Reading the rows that this site stores, beneath the planner and row security.
#pragma once

#include "pg/catalog/layout.hpp"

namespace spindle::pg {

// Returns whether to go on. What it allocates is freed when it returns.
using RowVisitor = std::function<bool(TupleTableSlot* row)>;

// A table as it is now, whatever the transaction's isolation level. The caller has locked it.
class TableReader {
 public:
  explicit TableReader(Oid relid);
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;
  ~TableReader();

  [[nodiscard]] Relation relation() const { return relation_.get(); }
  [[nodiscard]] Snapshot snapshot() const { return snapshot_; }

  // Every row in physical order, from a block round to the one before it.
  void scan(const RowVisitor& visit, BlockNumber first_block = 0) const;

  // An index that returns rows in the order of the key, or InvalidOid.
  [[nodiscard]] Oid index_on_key(const Layout& layout) const;
  // One segment's rows in key order, through that index.
  void scan_index(Oid index, const Layout& layout, size_t segment, const RowVisitor& visit) const;
  // The same without an index, but only their key columns.
  void scan_sorted_keys(const Layout& layout, size_t segment, const RowVisitor& visit) const;

 private:
  OpenRelation relation_;
  Snapshot snapshot_;
  TupleTableSlot* row_;
  int exceptions_ = std::uncaught_exceptions();
};

// A copy of one row's key.
class KeptKey {
 public:
  KeptKey(Relation table, const Layout& layout);

  void keep(TupleTableSlot* row);
  [[nodiscard]] bool empty() const { return TTS_EMPTY(slot_); }
  [[nodiscard]] bool equals_key_of(TupleTableSlot* row) const;
  // A row of the table whose other columns are null.
  [[nodiscard]] TupleTableSlot* row() const { return slot_; }

 private:
  const std::vector<KeyColumn>& columns_;
  OwnedContext slot_memory_;
  OwnedContext value_memory_;
  TupleTableSlot* slot_;
};

}  // namespace spindle::pg
