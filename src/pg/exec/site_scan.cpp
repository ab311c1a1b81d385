#include "pg/exec/site_scan.hpp"

#include "pg/compat.hpp"
#include "pg/exec/explain.hpp"
#include "pg/exec/following.hpp"
#include "pg/exec/parallel_mode.hpp"
#include "pg/exec/row_merger.hpp"
#include "pg/exec/scroll_store.hpp"
#include "pg/exec/step_values.hpp"
#include "pg/rows/remote_tid.hpp"

extern "C" {
#include "nodes/extensible.h"
}

namespace spindle::pg {
namespace {

Step step_of(const CustomScan* plan) {
  const auto* bytes =
      reinterpret_cast<const varlena*>(DatumGetPointer(linitial_node(Const, plan->custom_private)->constvalue));
  return core::decode<Step>({VARDATA(bytes), VARSIZE(bytes) - VARHDRSZ});
}

bool is_version_column(const StepColumn& column) { return column.target < SelfItemPointerAttributeNumber; }

// PostgreSQL gives a custom scan a virtual slot, which has no system columns, and compiles its expressions for that.
TupleTableSlot* use_heap_slot(ScanState* scan) {
  return call([=] {
    ExecInitScanTupleSlot(scan->ps.state, scan, scan->ss_ScanTupleSlot->tts_tupleDescriptor, &TTSOpsHeapTuple);
    ExecAssignScanProjectionInfo(scan);
    scan->ps.qual = ExecInitQual(scan->ps.plan->qual, &scan->ps);
    return scan->ss_ScanTupleSlot;
  });
}

class SiteScan {
 public:
  SiteScan(CustomScanState* node, int flags);
  SiteScan(const SiteScan&) = delete;
  SiteScan& operator=(const SiteScan&) = delete;
  ~SiteScan() { withdraw_row(row_); }

  TupleTableSlot* next();
  bool recheck(TupleTableSlot* row);
  void rescan();
  void end();
  void explain(List* ancestors, ExplainState* output);

 private:
  StepCall step_call() { return {computed_.amended ? *computed_.amended : step_, computed_.values, *snapshot_}; }
  void open();
  void open_fallback();
  void close();
  [[nodiscard]] bool is_only_scan() const;
  const Stream* next_of_nodes();
  RowHeader take_row(const Stream& stream);
  TupleTableSlot* complete_row(const RowHeader& header);
  TupleTableSlot* next_of_fallback();

  CustomScanState* node_;
  const CustomScan* plan_;
  EState* executor_;
  TupleTableSlot* row_;
  int flags_;
  Step step_;
  List* values_;
  ExprState* recheck_ = nullptr;
  std::optional<ScanSnapshot> snapshot_;
  MemoryContext scan_memory_ = nullptr;
  ComputedValues computed_;
  std::optional<RowMerger> rows_;
  bool finished_ = false;
  std::vector<Stray> strays_;
  std::optional<ScrollStore> returned_;
  PlanState* fallback_ = nullptr;
  std::vector<NodeId> visited_;
};

SiteScan::SiteScan(CustomScanState* node, int flags)
    : node_(node),
      plan_(reinterpret_cast<const CustomScan*>(node->ss.ps.plan)),
      executor_(node->ss.ps.state),
      row_(node->ss.ss_ScanTupleSlot),
      flags_(flags),
      step_(step_of(plan_)),
      values_(
          call([this] { return ExecInitExprList(static_cast<List*>(linitial(plan_->custom_exprs)), &node_->ss.ps); })) {
  if (executor_->es_epq_active != nullptr) {
    recheck_ = call([this] { return ExecInitQual(static_cast<List*>(lsecond(plan_->custom_exprs)), &node_->ss.ps); });
  }
  if (std::ranges::any_of(step_.columns, is_version_column)) row_ = use_heap_slot(&node->ss);
  if ((flags & EXEC_FLAG_BACKWARD) != 0) returned_.emplace(row_->tts_tupleDescriptor);
  std::fill_n(row_->tts_isnull, row_->tts_tupleDescriptor->natts, true);
  if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
    snapshot_.emplace(executor_, is_only_scan(), step_.access != Access::kRead);
}

bool SiteScan::is_only_scan() const {
  if (step_.whole_statement) return true;
  int ranges = 0;
  for (const RangeTblEntry* range : each<RangeTblEntry>(executor_->es_range_table)) {
    if (!compat::is_grouping(range)) ++ranges;
  }
  return ranges == 1;
}

void SiteScan::open() {
  if (scan_memory_ == nullptr) {
    scan_memory_ = call([this] {
      return AllocSetContextCreateInternal(executor_->es_query_cxt, "spindle scan", ALLOCSET_DEFAULT_SIZES);
    });
  }
  std::optional<Streams> streams;
  {
    const Scoped in{CurrentMemoryContext, scan_memory_};
    computed_ = compute_values(step_, values_, &node_->ss.ps);
    streams = dispatch(step_call());
    if (streams) rows_.emplace(std::move(*streams), step_.order);
  }
  if (!rows_) return open_fallback();
  if (node_->ss.ps.instrument == nullptr) return;
  for (const auto& stream : rows_->streams()) {
    if (std::ranges::count(visited_, stream->node()) == 0) visited_.push_back(stream->node());
  }
}

void SiteScan::open_fallback() {
  const Scoped in{CurrentMemoryContext, executor_->es_query_cxt};
  call([this] {
    fallback_ = ExecInitNode(static_cast<Plan*>(linitial(plan_->custom_plans)), executor_, flags_);
    node_->custom_ps = list_make1(fallback_);
  });
}

TupleTableSlot* SiteScan::next_of_fallback() {
  return call([this]() -> TupleTableSlot* {
    TupleTableSlot* row = ExecProcNode(fallback_);
    if (TupIsNull(row)) return nullptr;
    const int columns = row_->tts_tupleDescriptor->natts;  // Any others are the plan's own.
    slot_getsomeattrs(row, columns);
    std::copy_n(row->tts_values, columns, row_->tts_values);
    std::copy_n(row->tts_isnull, columns, row_->tts_isnull);
    return ExecStoreVirtualTuple(row_);
  });
}

RowHeader SiteScan::take_row(const Stream& stream) {
  RowHeader header;
  for (size_t i = 0; i < step_.columns.size(); ++i) {
    const AttrNumber target = step_.columns[i].target;
    if (target > 0) {
      row_->tts_values[target - 1] = stream.values()[i];
      row_->tts_isnull[target - 1] = stream.nulls()[i];
    } else if (target == SelfItemPointerAttributeNumber) {
      const auto& stored_at = *reinterpret_cast<ItemPointer>(DatumGetPointer(stream.values()[i]));
      row_->tts_tid = RowPlace::of(stream.node(), stored_at).tid_here();
      if (step_.has_whole_rows) offer_row(step_.tables.front().relid, row_->tts_tid, row_);
    } else if (target == MinTransactionIdAttributeNumber) {
      header.xmin = DatumGetTransactionId(stream.values()[i]);
    } else if (target == MaxTransactionIdAttributeNumber) {
      header.xmax = DatumGetTransactionId(stream.values()[i]);
    } else if (target != InvalidAttrNumber) {
      header.command = DatumGetCommandId(stream.values()[i]);
    }
  }
  return header;
}

TupleTableSlot* SiteScan::complete_row(const RowHeader& header) {
  row_->tts_tableOid = step_.tables.front().relid;
  ExecStoreVirtualTuple(row_);
  if (TTS_IS_VIRTUAL(row_)) return row_;
  header.put_on(row_);
  call([this] { slot_getallattrs(row_); });  // Whoever takes the offered row reads its values directly.
  return row_;
}

const Stream* SiteScan::next_of_nodes() {
  const Scoped in{CurrentMemoryContext, scan_memory_};
  while (!finished_) {
    if (const Stream* stream = rows_->next()) return stream;
    if (step_.access == Access::kWrite) {
      for (const auto& stream : rows_->streams()) {
        if (executor_->es_plannedstmt->commandType != CMD_SELECT) executor_->es_processed += stream->rows_written();
        strays_.insert(strays_.begin(), stream->strays().rbegin(), stream->strays().rend());
      }
    }
    finished_ = strays_.empty();
    if (finished_) break;
    rows_->end();
    rows_.emplace(catch_up(step_call(), strays_.back()), step_.order);
    strays_.pop_back();
  }
  return nullptr;
}

TupleTableSlot* SiteScan::next() {
  withdraw_row(row_);
  ExecClearTuple(row_);
  if (returned_) {
    const bool forwards = ScanDirectionIsForward(executor_->es_direction);
    if (const auto header = returned_->move(forwards, row_)) return complete_row(*header);
    if (!forwards) return nullptr;
  }
  if (!rows_ && fallback_ == nullptr) open();
  if (fallback_ != nullptr) return next_of_fallback();
  const Stream* stream = next_of_nodes();
  if (stream == nullptr) return nullptr;
  const RowHeader header = take_row(*stream);
  if (returned_) returned_->add(row_, header);
  return complete_row(header);
}

bool SiteScan::recheck(TupleTableSlot* row) {
  ExprContext* context = node_->ss.ps.ps_ExprContext;
  context->ecxt_scantuple = row;
  return call([&] {
    slot_getallattrs(row);  // Our expressions were compiled for rows that need no extracting.
    return ExecQualAndReset(recheck_, context);
  });
}

void SiteScan::close() {
  withdraw_row(row_);
  if (rows_) rows_->end();
  rows_.reset();
  finished_ = false;
  if (scan_memory_ != nullptr) MemoryContextReset(scan_memory_);
}

void SiteScan::rescan() {
  if (returned_ && node_->ss.ps.chgParam == nullptr) {
    returned_->rewind();
  } else {
    close();
    if (returned_) returned_->clear();
  }
  call([this] {
    ExecScanReScan(&node_->ss);
    if (fallback_ != nullptr) ExecReScan(fallback_);
  });
}

void SiteScan::end() {
  close();
  if (returned_) returned_->end();
  if (fallback_ != nullptr) call([this] { ExecEndNode(fallback_); });
}

void SiteScan::explain(List* ancestors, ExplainState* output) {
  auto* expressions = static_cast<List*>(linitial(plan_->custom_exprs));
  std::optional<std::vector<NodeId>> nodes;
  if (output->analyze) {
    nodes = visited_;
  } else if (known_before_running(expressions, executor_)) {
    nodes = likely_nodes(step_, compute_values(step_, values_, &node_->ss.ps).values);
    if (step_.needs_one_node && nodes->size() > 1) open_fallback();
  }
  if (fallback_ == nullptr) explain_step(step_, nodes, {node_, ancestors, expressions}, output);
}

struct State {
  CustomScanState node;
  SiteScan* scan;
};

SiteScan& scan_of(void* node) { return *static_cast<State*>(node)->scan; }

const CustomExecMethods kExecution{
    .CustomName = "Sites",
    .BeginCustomScan =
        [](CustomScanState* node, EState* executor, int flags) {
          entry([=] { reinterpret_cast<State*>(node)->scan = make_in<SiteScan>(executor->es_query_cxt, node, flags); });
        },
    .ExecCustomScan =
        [](CustomScanState* node) {
          return ExecScan(
              &node->ss, [](ScanState* scan) { return entry([=] { return scan_of(scan).next(); }); },
              [](ScanState* scan, TupleTableSlot* row) { return entry([=] { return scan_of(scan).recheck(row); }); });
        },
    .EndCustomScan = [](CustomScanState* node) { entry([=] { scan_of(node).end(); }); },
    .ReScanCustomScan = [](CustomScanState* node) { entry([=] { scan_of(node).rescan(); }); },
    .ExplainCustomScan = [](CustomScanState* node, List* ancestors,
                            ExplainState* output) { entry([=] { scan_of(node).explain(ancestors, output); }); },
};

const CustomScanMethods kPlanning{
    .CustomName = "Sites",
    .CreateCustomScanState =
        [](CustomScan* /*plan*/) {
          auto* state = static_cast<State*>(palloc0(sizeof(State)));
          NodeSetTag(state, T_CustomScanState);
          state->node.methods = &kExecution;
          return as_node(state);
        },
};

}  // namespace

CustomScan* make_site_scan(const Step& step, List* values, List* recheck) {
  const std::string bytes = core::encode(step);
  return call([&] {
    auto* plan = makeNode(CustomScan);
    plan->methods = &kPlanning;
    plan->flags = CUSTOMPATH_SUPPORT_PROJECTION;
    plan->custom_exprs = list_make2(values, recheck);
    const Datum packed = PointerGetDatum(cstring_to_text_with_len(bytes.data(), static_cast<int>(bytes.size())));
    plan->custom_private = list_make1(makeConst(BYTEAOID, -1, InvalidOid, -1, packed, false, false));
    return plan;
  });
}

void install_site_scan() {
  RegisterCustomScanMethods(&kPlanning);
  install_parallel_mode();
}

}  // namespace spindle::pg
