// Runs a plan that only finds rows in one B-tree by its parameters. Starting and ending the executor would cost more
// than the search.
#pragma once

#include "pg/base/handles.hpp"

namespace spindle::pg {

struct IndexLookup {
  // `index column <strategy> parameter`
  struct Condition {
    AttrNumber column;
    StrategyNumber strategy;
    Oid parameter_type;
    Oid collation;
    Oid function;
    int parameter;
  };

  // Empty if the plan does anything more. `result` is made in the current memory context.
  static std::optional<IndexLookup> of(const PlannedStmt* statement);

  Oid table;
  Oid index;
  std::vector<Condition> conditions;
  std::vector<AttrNumber> columns;
  TupleDesc result;
};

// What it holds belongs to the current memory context and resource owner. After an error, they free it.
class LookupRun {
 public:
  // The table is locked. The look-up and the values must outlive the run.
  LookupRun(const IndexLookup& lookup, const Datum* values, const bool* nulls, Snapshot snapshot);

  // The next row, with all its values extracted, or null.
  TupleTableSlot* next();
  void end();

 private:
  const IndexLookup& lookup_;
  MemoryContext memory_ = CurrentMemoryContext;
  IndexScanDesc scan_ = nullptr;
  TupleTableSlot* stored_ = nullptr;
  TupleTableSlot* result_ = nullptr;
};

}  // namespace spindle::pg
