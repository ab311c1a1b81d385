#include "pg/exec/index_lookup.hpp"

#include "pg/compat.hpp"

extern "C" {
#include "access/relscan.h"
#include "catalog/pg_am.h"
}

namespace spindle::pg {
namespace {

Node* bare(void* expression) {
  auto* node = static_cast<Node*>(expression);
  return IsA(node, RelabelType) ? as_node(castNode(RelabelType, node)->arg) : node;
}

std::optional<IndexLookup::Condition> condition_of(Node* clause, Relation index) {
  const auto* comparison = NODE_AS(OpExpr, clause);
  if (comparison == nullptr) return std::nullopt;
  const auto* column = NODE_AS(Var, bare(linitial(comparison->args)));
  const auto* parameter = NODE_AS(Param, bare(lsecond(comparison->args)));
  if (column == nullptr || parameter == nullptr || parameter->paramkind != PARAM_EXTERN) return std::nullopt;
  int strategy = 0;
  Oid left = InvalidOid;
  Oid right = InvalidOid;
  const Oid family = index->rd_opfamily[column->varattno - 1];
  call([&] { get_op_opfamily_properties(comparison->opno, family, false, &strategy, &left, &right); });
  return {{column->varattno, static_cast<StrategyNumber>(strategy), right, comparison->inputcollid,
           comparison->opfuncid, parameter->paramid - 1}};
}

}  // namespace

std::optional<IndexLookup> IndexLookup::of(const PlannedStmt* statement) {
  const auto* scan = NODE_AS(IndexScan, statement->planTree);
  if (scan == nullptr || scan->scan.plan.qual != NIL || scan->indexorderdir == BackwardScanDirection ||
      statement->subplans != NIL || statement->rowMarks != NIL) {
    return std::nullopt;
  }
  const OpenRelation index{scan->indexid, AccessShareLock};
  if (index->rd_rel->relam != BTREE_AM_OID) return std::nullopt;
  IndexLookup lookup{index->rd_index->indrelid, scan->indexid};
  for (Node* clause : each(scan->indexqual)) {
    const auto condition = condition_of(clause, index.get());
    if (!condition) return std::nullopt;
    lookup.conditions.push_back(*condition);
  }
  for (const TargetEntry* target : each<TargetEntry>(scan->scan.plan.targetlist)) {
    if (target->resjunk) continue;
    const auto* column = NODE_AS(Var, target->expr);
    if (column == nullptr || column->varattno <= 0) return std::nullopt;
    lookup.columns.push_back(column->varattno);
  }
  lookup.result = call([=] { return ExecCleanTypeFromTL(scan->scan.plan.targetlist); });
  return lookup;
}

LookupRun::LookupRun(const IndexLookup& lookup, const Datum* values, const bool* nulls, Snapshot snapshot)
    : lookup_(lookup) {
  call([&] {
    const size_t count = lookup.conditions.size();
    auto* keys = static_cast<ScanKeyData*>(palloc(count * sizeof(ScanKeyData)));
    for (size_t i = 0; i < count; ++i) {
      const auto& [column, strategy, type, collation, function, parameter] = lookup.conditions[i];
      ScanKeyEntryInitialize(&keys[i], nulls[parameter] ? SK_ISNULL : 0, column, strategy, type, collation, function,
                             values[parameter]);
    }
    Relation table = table_open(lookup.table, NoLock);
    stored_ = MakeSingleTupleTableSlot(RelationGetDescr(table), table_slot_callbacks(table));
    result_ = MakeSingleTupleTableSlot(lookup.result, &TTSOpsVirtual);
    scan_ = compat::begin_index_scan(table, index_open(lookup.index, AccessShareLock), RegisterSnapshot(snapshot),
                                     {keys, count});
  });
}

TupleTableSlot* LookupRun::next() {
  const Scoped in{CurrentMemoryContext, memory_};
  return call([this]() -> TupleTableSlot* {
    CHECK_FOR_INTERRUPTS();
    ExecClearTuple(result_);
    if (!index_getnext_slot(scan_, ForwardScanDirection, stored_)) return nullptr;
    for (size_t i = 0; i < lookup_.columns.size(); ++i) {
      result_->tts_values[i] = slot_getattr(stored_, lookup_.columns[i], &result_->tts_isnull[i]);
    }
    return ExecStoreVirtualTuple(result_);
  });
}

void LookupRun::end() {
  call([this] {
    Relation table = scan_->heapRelation;
    Relation index = scan_->indexRelation;
    Snapshot snapshot = scan_->xs_snapshot;
    ExecDropSingleTupleTableSlot(result_);
    ExecDropSingleTupleTableSlot(stored_);
    index_endscan(scan_);
    UnregisterSnapshot(snapshot);
    index_close(index, NoLock);
    table_close(table, NoLock);
  });
}

}  // namespace spindle::pg
