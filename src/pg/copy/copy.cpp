#include "pg/copy/copy.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/settings.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/copy/remote_defaults.hpp"
#include "pg/write/writes.hpp"

extern "C" {
#include "commands/copy.h"
#include "tcop/utility.h"
#include "utils/rls.h"
}

namespace spindle::pg {
namespace {

ProcessUtility_hook_type next_utility = nullptr;

// Takes the lock that COPY would, so that the table cannot start to split after we have looked.
Oid lock_table(const CopyStmt& statement) {
  const LOCKMODE mode = statement.is_from ? RowExclusiveLock : AccessShareLock;
  const Oid relid = call([&] { return RangeVarGetRelid(statement.relation, mode, false); });
  if (!settings.local_only) check_usable(relid);
  return relid;
}

bool is_spread(Oid relid) { return !settings.local_only && storage_of(relid) == Storage::kSpread; }

// SELECT columns FROM ONLY table, which needs the same privileges as COPY.
Node* select_columns(Relation table, const List* columns) {
  SelectStmt* select = makeNode(SelectStmt);
  for (int i = 0; i < list_length(columns); ++i) {
    ColumnRef* column = makeNode(ColumnRef);
    column->fields = list_make1(makeString(get_attname(table->rd_id, list_nth_int(columns, i), false)));
    column->location = -1;
    ResTarget* target = makeNode(ResTarget);
    target->val = as_node(column);
    target->location = -1;
    select->targetList = lappend(select->targetList, target);
  }
  RangeVar* source = makeRangeVar(get_namespace_name(RelationGetNamespace(table)), get_rel_name(table->rd_id), -1);
  source->inh = false;
  select->fromClause = list_make1(source);
  return as_node(select);
}

List* columns_named(Relation table, List* names) {
  return call([=] { return CopyGetAttnums(table->rd_att, table, names); });
}

// To a query, a column that it leaves out would not exist at all.
void check_quoted_are_copied(Relation table, const List* options, const List* copied) {
  for (const DefElem* option : each<DefElem>(options)) {
    List* quoted = std::string_view{option->defname} == "force_quote" ? NODE_AS(List, option->arg) : NIL;
    if (quoted == NIL) continue;
    const List* columns = columns_named(table, quoted);
    if (call([=] { return list_difference_int(columns, copied); }) != NIL) {
      throw Error{ERRCODE_INVALID_COLUMN_REFERENCE, "FORCE_QUOTE names a column that is not copied"};
    }
  }
}

PlannedStmt* as_query_copy(PlannedStmt* planned, Oid relid) {
  // To apply policies, PostgreSQL makes a query of it by itself.
  if (call([=] { return check_enable_rls(relid, InvalidOid, true); }) == RLS_ENABLED) return planned;
  PlannedStmt* changed = copy_node(planned);
  auto* statement = castNode(CopyStmt, changed->utilityStmt);
  const OpenRelation table{relid, NoLock};
  const List* columns = columns_named(table.get(), statement->attlist);
  check_quoted_are_copied(table.get(), statement->options, columns);
  statement->query = call([&] { return select_columns(table.get(), columns); });
  statement->relation = nullptr;
  statement->attlist = NIL;
  return changed;
}

void process_utility(PlannedStmt* planned, const char* text, bool read_only_tree, ProcessUtilityContext context,
                     ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                     QueryCompletion* completion) {
  const auto proceed = [=](PlannedStmt* to_run) {
    next_utility(to_run, text, read_only_tree, context, parameters, environment, destination, completion);
  };
  const auto* statement = NODE_AS(CopyStmt, planned->utilityStmt);
  if (statement == nullptr || statement->relation == nullptr || !entry(is_scalable_database)) {
    proceed(planned);
    return;
  }
  entry([=] {
    const Oid relid = lock_table(*statement);
    if (!statement->is_from) {
      PlannedStmt* to_run = is_spread(relid) ? as_query_copy(planned, relid) : planned;
      call([=] { proceed(to_run); });
      return;
    }
    const auto routes = route_inserts(relid);
    if (has_remote_defaults(relid)) {
      const uint64_t rows = copy_with_remote_defaults(*statement, relid, text);
      if (completion != nullptr) SetQueryCompletion(completion, CMDTAG_COPY, rows);
    } else {
      call([=] { proceed(planned); });
    }
    finish_writes();
  });
}

}  // namespace

void install_copy() {
  next_utility = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
  ProcessUtility_hook = process_utility;
}

}  // namespace spindle::pg
