#include "pg/exec/step_run.hpp"

namespace spindle::pg {

StepRun::StepRun(std::shared_ptr<PreparedStep> step, const Datum* values, const bool* nulls, const Admission& admission)
    : step_(std::move(step)), isolation_(admission.repeatable ? XACT_REPEATABLE_READ : XactIsoLevel) {
  Snapshot snapshot = admission.snapshot;
  const auto& types = step_->parameter_types();
  ParamListInfo parameters = call([&] { return makeParamList(static_cast<int>(types.size())); });
  for (size_t i = 0; i < types.size(); ++i) parameters->params[i] = {values[i], nulls[i], PARAM_FLAG_CONST, types[i]};
  PlannedStmt* plan = step_->plan_for(parameters, admission.rewound ? snapshot : nullptr);
  call([&] {
    query_ = CreateQueryDesc(plan, step_->sql(), snapshot, admission.crosscheck, None_Receiver, parameters, nullptr, 0);
    PushActiveSnapshot(snapshot);
    standard_ExecutorStart(query_, EXEC_FLAG_SKIP_TRIGGERS);  // A table with triggers is written at the origin.
    PopActiveSnapshot();
  });
  query_->estate->es_output_cid = snapshot->curcid;
}

TupleTableSlot* StepRun::next() {
  EState* executor = query_->estate;
  const Scoped in{CurrentMemoryContext, executor->es_query_cxt};
  const Scoped as_origin{XactIsoLevel, isolation_};  // It decides what a concurrent update leads to.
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
  call([this] {
    standard_ExecutorFinish(query_);
    standard_ExecutorEnd(query_);
    FreeQueryDesc(query_);
  });
}

}  // namespace spindle::pg
