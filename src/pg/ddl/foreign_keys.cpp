#include "pg/ddl/foreign_keys.hpp"

#include "pg/base/settings.hpp"
#include "pg/base/sql.hpp"
#include "pg/compat.hpp"
#include "pg/ddl/table_rows.hpp"

extern "C" {
#include "catalog/pg_constraint.h"
#include "commands/trigger.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/tcopprot.h"
#include "utils/fmgrprotos.h"
}

namespace spindle::pg {
namespace {

ExecutorStart_hook_type next_executor_start = nullptr;

int trigger_depth() { return DatumGetInt32(pg_trigger_depth(nullptr)); }

PlannedStmt* plan_of(const char* sql) {
  RawStmt* parsed = linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT));
  return pg_plan_query(parse_analyze_fixedparams(parsed, sql, nullptr, 0, nullptr), sql, 0, nullptr);
}

// A query whose answer means "no violation", if `sql` is one of the two with which PostgreSQL validates: the join
// that looks for orphans, or, for a role that may not read both tables, the lookup of one row's parent.
const char* stand_in_for(std::string_view sql) {
  if (sql.starts_with("SELECT fk.") && sql.find(" fk LEFT OUTER JOIN ") != std::string_view::npos) {
    return "SELECT WHERE false";
  }
  return InNoForceRLSOperation() && sql.starts_with("SELECT 1 FROM ") ? "SELECT 1" : nullptr;
}

std::optional<FormData_pg_constraint> find_constraint(Oid constraint) {
  HeapTuple tuple = call([=] { return SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(constraint)); });
  if (tuple == nullptr) return std::nullopt;
  return *reinterpret_cast<Form_pg_constraint>(GETSTRUCT(tuple));
}

bool needs_validation(const FormData_pg_constraint& constraint) {
  if (constraint.contype != CONSTRAINT_FOREIGN || !constraint.convalidated) return false;
  if (call([&] { return get_rel_relkind(constraint.conrelid); }) != RELKIND_RELATION) return false;
  // Each partition of a referenced table has a constraint too, but only the one on the whole table must hold.
  const auto parent = find_constraint(constraint.conparentid);
  return !parent || parent->conrelid != constraint.conrelid;
}

std::vector<AttrNumber> referencing_columns(Oid constraint) {
  std::vector<AttrNumber> columns;
  for (const TextRow& row :
       run_sql_as_site("SELECT unnest(conkey) FROM pg_constraint WHERE oid = $1::oid", {std::to_string(constraint)})) {
    columns.push_back(static_cast<AttrNumber>(std::stoi(row[0].value_or(""))));
  }
  return columns;
}

// PostgreSQL's own way for a role that may not read both tables, fed with every site's rows.
void validate_row_by_row(Trigger* trigger, Relation table) {
  // The check begins by asking the table whether the row is still live, which only its own site could tell.
  TableAmRoutine trusting = *table->rd_tableam;
  trusting.tuple_satisfies_snapshot = [](Relation, TupleTableSlot*, Snapshot) { return true; };
  RelationData stand_in = *table;
  stand_in.rd_tableam = &trusting;
  for_each_row(table, referencing_columns(trigger->tgconstraint), [&](TupleTableSlot* row) {
    TriggerData event{.type = T_TriggerData,
                      .tg_event = TRIGGER_EVENT_INSERT | TRIGGER_EVENT_ROW,
                      .tg_relation = &stand_in,
                      .tg_trigger = trigger,
                      .tg_trigslot = row};
    call([&] {
      CHECK_FOR_INTERRUPTS();
      LOCAL_FCINFO(arguments, 0);
      InitFunctionCallInfoData(*arguments, nullptr, 0, InvalidOid, as_node(&event), nullptr);
      RI_FKey_check_ins(arguments);
    });
  });
}

void validate(FormData_pg_constraint constraint) {
  const OpenRelation referencing{constraint.conrelid, AccessShareLock};
  const OpenRelation referenced{constraint.confrelid, RowShareLock};
  Trigger trigger{.tgname = NameStr(constraint.conname),
                  .tgenabled = TRIGGER_FIRES_ON_ORIGIN,
                  .tgisinternal = true,
                  .tgconstrrelid = constraint.confrelid,
                  .tgconstrindid = constraint.conindid,
                  .tgconstraint = constraint.oid};
  const bool joined = !compat::has_period(constraint) &&
                      call([&] { return RI_Initial_Check(&trigger, referencing.get(), referenced.get()); });
  if (!joined) validate_row_by_row(&trigger, referencing.get());
}

}  // namespace

SkippedValidation::SkippedValidation(const Node* statement)
    : skipping_(trigger_depth_, IsA(statement, AlterTableStmt) ? std::optional{trigger_depth()} : std::nullopt) {}

void SkippedValidation::install() { next_executor_start = std::exchange(ExecutorStart_hook, on_executor_start); }

// The plan is exchanged here and not in the planner, whose result PostgreSQL would keep for later checks.
void SkippedValidation::on_executor_start(QueryDesc* query, int flags) {
  if (trigger_depth_ && trigger_depth_ == trigger_depth() && query->sourceText != nullptr) {
    if (const char* stand_in = stand_in_for(query->sourceText)) query->plannedstmt = plan_of(stand_in);
  }
  (next_executor_start != nullptr ? next_executor_start : standard_ExecutorStart)(query, flags);
}

void validate_foreign_keys(const Node* statement, const Effects& effects) {
  if (!IsA(statement, AlterTableStmt)) return;
  const Scoped whole_tables{settings.local_only, false};
  for (const Oid changed : effects.changed_constraints()) {
    const auto constraint = find_constraint(changed);
    if (constraint && needs_validation(*constraint)) validate(*constraint);
  }
}

}  // namespace spindle::pg
