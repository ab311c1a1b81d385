// The rows of a table that this site stores, beneath triggers, constraints and row security.
#pragma once

#include "pg/base/handles.hpp"
#include "pg/rows/row_codec.hpp"

namespace spindle::pg {

// Keeps the indexes up to date, so unique ones still refuse a duplicate. A local: it holds the relation open.
class StoredTable {
 public:
  // The caller holds RowExclusiveLock or stronger.
  explicit StoredTable(Oid relid);
  StoredTable(const StoredTable&) = delete;
  StoredTable& operator=(const StoredTable&) = delete;
  ~StoredTable();

  [[nodiscard]] Relation relation() const { return relation_.get(); }
  [[nodiscard]] const RowCodec& codec() const { return codec_; }
  // An empty slot for the table's rows, which lives as long as this object.
  TupleTableSlot* make_slot();

  // Inserts a block of whole rows, and returns where each was put.
  std::vector<ItemPointerData> insert(std::string_view block, CommandId command);

  // Inserts one row as ON CONFLICT does, by the named indexes or else all. Returns whether it did, and the place of
  // the new row or of the one in its way.
  std::pair<bool, ItemPointerData> insert_unless_in_conflict(std::string_view values, CommandId command,
                                                             const std::vector<std::string>& arbiters);

  // Adds the index entries of a row that was just stored.
  void index(TupleTableSlot* row, bool only_summarizing = false);

  // Whether the index entry that is being made is for such a row, rather than for one of PostgreSQL's executor.
  static bool is_indexing() { return indexing_; }

 private:
  static inline bool indexing_ = false;

  void open_indexes();
  void add_index_entries(TupleTableSlot* row, bool only_summarizing, bool* conflict, List* arbiters);

  OpenRelation relation_;
  RowCodec codec_;
  EState* executor_;
  ResultRelInfo* target_;
  bool indexes_open_ = false;
  std::vector<TupleTableSlot*> batch_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace spindle::pg
