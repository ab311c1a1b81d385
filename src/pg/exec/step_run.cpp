#include "pg/exec/step_run.hpp"

namespace spindle::pg {
namespace {

std::vector<Stray>* strays_of_run = nullptr;

TM_Result lock_or_pass_over(Relation table, ItemPointer tid, Snapshot /*snapshot*/, TupleTableSlot* row,
                            CommandId command, LockTupleMode mode, LockWaitPolicy policy, uint8 flags,
                            TM_FailureData* failure) {
  return entry([=] {
    const RowLock request{command, mode, policy, flags};
    const LockResult locked = lock_stored_row(table, tid, row, request, failure);
    if (locked.forward) strays_of_run->push_back({*locked.forward, request});
    return locked.result;
  });
}

// While it lives, the table of a step that locks or changes rows is heap, but for noting strays.
class StrayWatch {
 public:
  StrayWatch(const EState* executor, std::vector<Stray>& strays) : collecting_(strays_of_run, &strays) {
    const PlannedStmt* plan = executor->es_plannedstmt;
    if (plan->resultRelations == NIL && plan->rowMarks == NIL) return;
    table_ = executor->es_relations[0];
    if (table_ != nullptr) own_ = std::exchange(table_->rd_tableam, &watching());
  }
  StrayWatch(const StrayWatch&) = delete;
  StrayWatch& operator=(const StrayWatch&) = delete;
  ~StrayWatch() {
    if (table_ != nullptr && table_->rd_tableam == &watching()) table_->rd_tableam = own_;
  }

 private:
  static const TableAmRoutine& watching() {
    static const TableAmRoutine kWatching = [] {
      TableAmRoutine methods = *GetHeapamTableAmRoutine();
      methods.tuple_lock = lock_or_pass_over;
      return methods;
    }();
    return kWatching;
  }

  Scoped<std::vector<Stray>*> collecting_;
  Relation table_ = nullptr;
  const TableAmRoutine* own_ = nullptr;
};

}  // namespace

StepRun::StepRun(std::shared_ptr<PreparedStep> step, const Datum* values, const bool* nulls, const Admission& admission)
    : step_(std::move(step)), isolation_(admission.repeatable ? XACT_REPEATABLE_READ : XactIsoLevel) {
  Snapshot snapshot = admission.snapshot;
  ParamListInfo parameters = step_->bind(values, nulls);
  PlannedStmt* plan = step_->plan_for(parameters, admission.rewound ? snapshot : nullptr);
  if (const IndexLookup* lookup = step_->as_lookup(plan)) {
    lookup_.emplace(*lookup, values, nulls, snapshot);
    result_ = lookup->result;
    return;
  }
  call([&] {
    query_ = CreateQueryDesc(plan, step_->sql(), snapshot, admission.crosscheck, None_Receiver, parameters, nullptr, 0);
    PushActiveSnapshot(snapshot);
    standard_ExecutorStart(query_, EXEC_FLAG_SKIP_TRIGGERS);  // A table with triggers is written at the origin.
    PopActiveSnapshot();
  });
  query_->estate->es_output_cid = snapshot->curcid;
  result_ = query_->tupDesc;
}

TupleTableSlot* StepRun::next() {
  if (lookup_) return lookup_->next();
  EState* executor = query_->estate;
  const Scoped in{CurrentMemoryContext, executor->es_query_cxt};
  const Scoped as_origin{XactIsoLevel, isolation_};  // It decides what a concurrent update leads to.
  const StrayWatch watch{executor, strays_};
  return call([&]() -> TupleTableSlot* {
    ResetPerTupleExprContext(executor);
    TupleTableSlot* row = ExecProcNode(query_->planstate);
    if (TupIsNull(row)) return nullptr;
    if (executor->es_junkFilter != nullptr) row = ExecFilterJunk(executor->es_junkFilter, row);
    slot_getallattrs(row);
    return row;
  });
}

void StepRun::end() {
  if (lookup_) return lookup_->end();
  call([this] {
    standard_ExecutorFinish(query_);
    standard_ExecutorEnd(query_);
    FreeQueryDesc(query_);
  });
}

}  // namespace spindle::pg
