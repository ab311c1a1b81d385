// This site's part of a unique or exclusion index.
#pragma once

#include "pg/constraints/constraint_index.hpp"

namespace spindle::pg {

// A stored row that conflicts with an entry, or will if a running transaction ends one way or the other.
struct FoundRow {
  ItemPointerData tid{};
  std::string entry;
  TransactionId inserter = InvalidTransactionId;  // Another transaction, which is still running.
  TransactionId deleter = InvalidTransactionId;   // The same.
  uint32_t speculation = 0;
  bool ours = false;
  CommandId command = InvalidCommandId;  // That inserted it, if the row still says so.
};

// A local: it holds the index open.
class LocalIndex {
 public:
  LocalIndex(Relation table, ConstraintIndexPtr index);
  LocalIndex(const LocalIndex&) = delete;
  LocalIndex& operator=(const LocalIndex&) = delete;
  ~LocalIndex();

  [[nodiscard]] const FormData_pg_index& state() const { return *relation_->rd_index; }

  // None if the row can conflict with no other.
  std::optional<std::string> entry_of(TupleTableSlot* row);

  // Waits for no one, and may stop at two rows whose fate is settled. Misses no row that is here throughout.
  std::vector<FoundRow> find(std::string_view entry);

  // Whether two rows with this entry conflict. Under an exclusion constraint they need not.
  bool conflicts_with_itself(std::string_view entry);

  // Whether the index scan that is being advanced is that of find().
  static bool is_searching() { return searching_; }

 private:
  static inline bool searching_ = false;

  void prepare_to_search();
  [[nodiscard]] IndexValues decode(std::string_view entry) const;
  IndexValues values_of(TupleTableSlot* row);
  [[nodiscard]] bool conflict(const IndexValues& stored, const IndexValues& sought) const;
  bool scan(const IndexValues& sought, std::vector<FoundRow>& found, std::vector<uint64_t>& dead);

  Relation table_;
  ConstraintIndexPtr index_;
  OpenRelation relation_;
  EState* executor_;
  IndexInfo* info_ = nullptr;
  ExprState* predicate_ = nullptr;
  TupleTableSlot* row_ = nullptr;
  std::vector<ScanKeyData> keys_;
  SnapshotData dirty_{};
  IndexScanDesc scan_ = nullptr;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace spindle::pg
