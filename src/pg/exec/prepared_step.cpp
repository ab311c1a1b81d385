#include "pg/exec/prepared_step.hpp"

#include <unordered_map>

#include "pg/base/relation_changes.hpp"
#include "pg/base/settings.hpp"
#include "pg/compat.hpp"

extern "C" {
#include "catalog/pg_operator.h"
#include "optimizer/cost.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/inval.h"
}

namespace spindle::pg {
namespace {

constexpr size_t kMostCachedSteps = 1000;
// Below this cost, planning for the actual values would take longer than it could save.
constexpr Cost kCheapPlan = 100;

struct TextHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
};

auto& cache = *new std::unordered_map<std::string, std::shared_ptr<PreparedStep>, TextHash, std::equal_to<>>;
uint64_t invalidations = 0;

void forget_all(Datum /*unused*/, int /*cache*/, uint32 /*hash*/) {
  ++invalidations;
  cache.clear();
}

void forget_table(Oid relid) {
  ++invalidations;
  std::erase_if(cache, [=](const auto& entry) { return relid == InvalidOid || entry.second->depends_on(relid); });
}

bool waive_privileges(Node* node, void* /*context*/) {
  if (node == nullptr) return false;
  if (auto* query = NODE_AS(Query, node)) {
    compat::waive_privileges(query);
    return compat::walk_query(query, waive_privileges, nullptr);
  }
  return compat::walk_expression(node, waive_privileges, nullptr);
}

// SQL cannot ask for this, but the planner's own partial plans differ from whole ones by just these marks. A plan
// without an Agg on top computes min or max from an index, and their state is their result.
void stop_at_states(Plan* top) {
  auto* aggregation = NODE_AS(Agg, top);
  if (aggregation == nullptr) return;
  aggregation->aggsplit = AGGSPLIT_INITIAL_SERIAL;
  for (TargetEntry* column : each<TargetEntry>(top->targetlist)) {
    if (auto* aggregate = NODE_AS(Aggref, column->expr)) mark_partial_aggref(aggregate, AGGSPLIT_INITIAL_SERIAL);
  }
}

void confine_to_row(Query* query, int ctid_parameter) {
  auto* wanted = makeNode(Param);
  *wanted = {wanted->xpr, PARAM_EXTERN, ctid_parameter, TIDOID, -1, InvalidOid, -1};
  Var* ctid = makeVar(1, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
  Expr* test = make_opclause(TIDEqualOperator, BOOLOID, false, &ctid->xpr, &wanted->xpr, InvalidOid, InvalidOid);
  query->jointree->quals = make_and_qual(query->jointree->quals, as_node(test));
}

bool uses_failed_value(Node* node, void* failures) {
  if (const auto* parameter = NODE_AS(Param, node)) {
    return parameter->paramkind == PARAM_EXTERN &&
           std::ranges::count(*static_cast<const std::vector<FailedValue>*>(failures), parameter->paramid - 1,
                              &FailedValue::position) > 0;
  }
  return node != nullptr && compat::walk_expression(node, uses_failed_value, failures);
}

// One server tests cheap conditions first, but here a parameter seems free, whatever it stands for.
void test_failures_last(Plan* plan, std::vector<FailedValue> failures) {
  if (plan == nullptr) return;
  if (plan->qual != NIL) {
    std::ranges::stable_partition(
        std::span{plan->qual->elements, static_cast<size_t>(plan->qual->length)}, [&](const ListCell& condition) {
          return !call([&] { return uses_failed_value(static_cast<Node*>(condition.ptr_value), &failures); });
        });
  }
  test_failures_last(plan->lefttree, failures);
  test_failures_last(plan->righttree, failures);
}

// An index may lack the rows that were gone when it was built. PostgreSQL allows for that only with snapshots that
// existed by then, which a rewound one did not.
bool has_index_newer_than(Snapshot snapshot, const PlannedStmt* statement) {
  for (int table = 0; table < list_length(statement->relationOids); ++table) {
    const OpenRelation relation{list_nth_oid(statement->relationOids, table), NoLock};
    const List* indexes = call([&] { return RelationGetIndexList(relation.get()); });
    for (int i = 0; i < list_length(indexes); ++i) {
      const bool newer = call([&] {
        HeapTuple entry = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(list_nth_oid(indexes, i)));
        if (entry == nullptr) return false;
        const TransactionId maker = HeapTupleHeaderGetXmin(entry->t_data);
        ReleaseSysCache(entry);
        return !TransactionIdIsCurrentTransactionId(maker) && XidInMVCCSnapshot(maker, snapshot);
      });
      if (newer) return true;
    }
  }
  return false;
}

}  // namespace

std::shared_ptr<PreparedStep> PreparedStep::find(std::string_view statement) {
  if (const auto found = cache.find(statement); found != cache.end()) return found->second;
  const uint64_t invalidations_before = invalidations;
  auto prepared = std::make_shared<PreparedStep>(statement);
  if (cache.size() >= kMostCachedSteps) cache.clear();
  if (invalidations == invalidations_before) cache.emplace(statement, prepared);
  return prepared;
}

PreparedStep::PreparedStep(std::string_view statement) {
  auto described = core::decode<StepStatement>(statement);
  sql_ = std::move(described.sql);
  partial_aggregates_ = described.partial_aggregates;
  failures_ = std::move(described.failures);
  const Scoped in{CurrentMemoryContext, memory_.get()};
  {
    // The caller may reach a table through a view without the right to name it. Parsing a step runs no user's code.
    const auto site = ActingAs::superuser();
    const PortableText portable;
    for (const std::string& name : described.parameter_types) {
      parameter_types_.push_back(
          call([&] { return DatumGetObjectId(DirectFunctionCall1(regtypein, CStringGetDatum(name.c_str()))); }));
    }
    parse();
  }
  if (described.for_one_row) call([this] { confine_to_row(query_, static_cast<int>(parameter_types_.size())); });
  parameter_codec_.emplace(parameter_types_);
  generic_plan_ = plan(nullptr);
  if (failures_.empty()) lookup_ = IndexLookup::of(generic_plan_);
}

// The rewriter is left out: the origin has applied rules and row security.
void PreparedStep::parse() {
  query_ = call([this] {
    auto* raw = linitial_node(RawStmt, pg_parse_query(sql()));
    Query* query = parse_analyze_fixedparams(raw, sql(), parameter_types_.data(),
                                             static_cast<int>(parameter_types_.size()), nullptr);
    waive_privileges(as_node(query), nullptr);
    return query;
  });
}

ParamListInfo PreparedStep::bind(const Datum* values, const bool* nulls) {
  ParamListInfo list = call([this] { return makeParamList(static_cast<int>(parameter_types_.size())); });
  for (int i = 0; i < list->numParams; ++i)
    list->params[i] = {values[i], nulls[i], PARAM_FLAG_CONST, parameter_types_[i]};
  if (!failures_.empty()) list->paramFetch = fetch_parameter;
  list->paramFetchArg = this;
  return list;
}

ParamExternData* PreparedStep::fetch_parameter(ParamListInfo list, int id, bool speculative, ParamExternData* spare) {
  const auto& failures = static_cast<PreparedStep*>(list->paramFetchArg)->failures_;
  const auto failed = std::ranges::find(failures, id - 1, &FailedValue::position);
  if (failed == failures.end()) return &list->params[id - 1];
  if (!speculative) entry([&] { throw Error{failed->error}; });
  *spare = {0, true, 0, InvalidOid};  // The planner must do without it.
  return spare;
}

PlannedStmt* PreparedStep::plan(ParamListInfo parameters) const {
  const Scoped own_rows{settings.local_only, true};
  Query* query = copy_node(query_);
  PlannedStmt* planned = call([&] { return standard_planner(query, sql(), 0, parameters); });
  if (partial_aggregates_) call([=] { stop_at_states(planned->planTree); });
  if (!failures_.empty()) test_failures_last(planned->planTree, failures_);
  return planned;
}

PlannedStmt* PreparedStep::plan_for(ParamListInfo parameters, Snapshot rewound) {
  if (rewound != nullptr && has_index_newer_than(rewound, generic_plan_)) {
    const Scoped no_index_scan{enable_indexscan, false};
    const Scoped no_index_only_scan{enable_indexonlyscan, false};
    const Scoped no_bitmap_scan{enable_bitmapscan, false};
    return plan(parameters);
  }
  const bool good_for_all = parameter_types_.empty() || generic_plan_->planTree->total_cost < kCheapPlan;
  return good_for_all && !generic_plan_->transientPlan ? generic_plan_ : plan(parameters);
}

const RowCodec& PreparedStep::result_codec(TupleDesc result) {
  if (!result_codec_) result_codec_.emplace(result);
  return *result_codec_;
}

void install_step_cache() {
  watch_relations(forget_table);
  for (const int catalog : {PROCOID, TYPEOID, NAMESPACEOID, OPEROID})
    CacheRegisterSyscacheCallback(catalog, forget_all, 0);
}

}  // namespace spindle::pg
