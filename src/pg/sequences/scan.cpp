// `SELECT last_value FROM a_sequence`: a scan whose one row comes from the sequence's home.
#include "pg/base/handles.hpp"
#include "pg/sequences/entries.hpp"
#include "pg/sequences/hooks.hpp"
#include "pg/sequences/session.hpp"

extern "C" {
#include "commands/sequence.h"
#include "nodes/extensible.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
}

namespace spindle::pg {
namespace {

constexpr const char* kName = "Sequence Home";

set_rel_pathlist_hook_type next_pathlist = nullptr;

struct SequenceScan {
  CustomScanState base;
  bool done;
};

SequenceScan& scan_of(void* node) { return *static_cast<SequenceScan*>(node); }

TupleTableSlot* next_row(ScanState* node) {
  TupleTableSlot* row = ExecClearTuple(node->ss_ScanTupleSlot);
  if (std::exchange(scan_of(node).done, true)) return row;
  const core::Position position = entry([=] { return read_from_home(node->ss_currentRelation); });
  row->tts_values[SEQ_COL_LASTVAL - 1] = Int64GetDatum(position.last_value);
  row->tts_values[SEQ_COL_LOG - 1] = Int64GetDatum(position.logged_ahead);
  row->tts_values[SEQ_COL_CALLED - 1] = BoolGetDatum(position.is_called);
  std::fill_n(row->tts_isnull, SEQ_COL_LASTCOL, false);
  row->tts_tableOid = node->ss_currentRelation->rd_id;
  return ExecStoreVirtualTuple(row);
}

const CustomExecMethods kExecution{
    .CustomName = kName,
    .BeginCustomScan = [](CustomScanState*, EState*, int) {},
    .ExecCustomScan =
        [](CustomScanState* node) {
          return ExecScan(&node->ss, next_row, [](ScanState*, TupleTableSlot*) { return true; });
        },
    .EndCustomScan = [](CustomScanState*) {},
    .ReScanCustomScan = [](CustomScanState* node) { scan_of(node).done = false; },
};

Node* create_state(CustomScan* /*plan*/) {
  auto* state = reinterpret_cast<CustomScanState*>(newNode(sizeof(SequenceScan), T_CustomScanState));
  state->methods = &kExecution;
  return as_node(state);
}

const CustomScanMethods kScan{.CustomName = kName, .CreateCustomScanState = create_state};

Plan* create_plan(PlannerInfo* /*root*/, RelOptInfo* relation, CustomPath* /*path*/, List* targets, List* clauses,
                  List* /*children*/) {
  CustomScan* plan = makeNode(CustomScan);
  plan->methods = &kScan;
  plan->scan.scanrelid = relation->relid;
  plan->scan.plan.targetlist = targets;
  plan->scan.plan.qual = extract_actual_clauses(clauses, false);
  return &plan->scan.plan;
}

const CustomPathMethods kPath{.CustomName = kName, .PlanCustomPath = create_plan};

void replace_paths(PlannerInfo* root, RelOptInfo* relation) {
  CustomPath* custom = makeNode(CustomPath);
  custom->methods = &kPath;
  custom->path.pathtype = T_CustomScan;
  custom->path.parent = relation;
  custom->path.pathtarget = relation->reltarget;
  custom->path.param_info = get_baserel_parampathinfo(root, relation, relation->lateral_relids);
  custom->path.rows = 1;
  custom->path.total_cost = 1;
  relation->pathlist = list_make1(custom);
  relation->partial_pathlist = NIL;
  relation->consider_parallel = false;
}

void set_paths(PlannerInfo* root, RelOptInfo* relation, Index index, RangeTblEntry* source) {
  if (next_pathlist != nullptr) next_pathlist(root, relation, index, source);
  if (source->rtekind != RTE_RELATION || source->relkind != RELKIND_SEQUENCE || IS_DUMMY_REL(relation)) return;
  if (entry([=] { return has_home_elsewhere(source->relid); })) replace_paths(root, relation);
}

}  // namespace

void install_sequence_scans() { next_pathlist = std::exchange(set_rel_pathlist_hook, set_paths); }

}  // namespace spindle::pg
