#include "pg/copy/remote_defaults.hpp"

#include "pg/base/handles.hpp"
#include "pg/compat.hpp"
#include "pg/sequences/functions.hpp"

extern "C" {
#include "catalog/pg_authid.h"
#include "commands/copy.h"
#include "commands/copyfrom_internal.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_collate.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/rls.h"
}

namespace spindle::pg {
namespace {

// The sequence, if the column's default does nothing but draw from one.
Oid default_sequence(Relation table, int column) {
  const auto* attribute = TupleDescAttr(table->rd_att, column - 1);
  if (!attribute->atthasdef && attribute->attidentity == '\0') return InvalidOid;
  Node* value = call([=] { return strip_implicit_coercions(build_column_default(table, column)); });
  if (const auto* identity = NODE_AS(NextValueExpr, value)) return identity->seqid;
  const auto* function = NODE_AS(FuncExpr, value);
  if (function == nullptr || function->funcid != F_NEXTVAL) return InvalidOid;
  const auto* sequence = NODE_AS(Const, linitial(function->args));
  return sequence != nullptr ? DatumGetObjectId(sequence->constvalue) : InvalidOid;
}

void check_source_allowed(const CopyStmt& statement) {
  if (statement.filename == nullptr) return;
  const Oid role = statement.is_program ? ROLE_PG_EXECUTE_SERVER_PROGRAM : ROLE_PG_READ_SERVER_FILES;
  if (call([=] { return has_privs_of_role(GetUserId(), role); })) return;
  throw Error{ERRCODE_INSUFFICIENT_PRIVILEGE,
              fmt::format("permission denied to COPY from {}", statement.is_program ? "a program" : "a file")}
      .detail(
          fmt::format("It takes the privileges of role \"{}\".", call([=] { return GetUserNameFromId(role, false); })));
}

// Generated columns have no values yet when rows are filtered.
void check_no_generated_columns(Relation table, Node* condition) {
  Bitmapset* used = nullptr;
  call([&] { pull_varattnos(condition, 1, &used); });
  const auto uses = [=](int column) { return bms_is_member(column - FirstLowInvalidHeapAttributeNumber, used); };
  for (int column = 1; column <= table->rd_att->natts; ++column) {
    if (TupleDescAttr(table->rd_att, column - 1)->attgenerated != '\0' && (uses(column) || uses(InvalidAttrNumber))) {
      throw Error{ERRCODE_INVALID_COLUMN_REFERENCE, "the condition of COPY FROM cannot use a generated column"};
    }
  }
}

// In the form that COPY evaluates: a list of conjuncts.
Node* analyze_condition(ParseState* parser, ParseNamespaceItem* target, Relation table, const Node* written) {
  if (written == nullptr) return nullptr;
  Node* raw = copy_node(written);
  Node* condition = call([=] {
    addNSItemToQuery(parser, target, false, true, true);
    Node* analyzed = transformWhereClause(parser, raw, EXPR_KIND_COPY_WHERE, "WHERE");
    assign_expr_collations(parser, analyzed);
    return analyzed;
  });
  check_no_generated_columns(table, condition);
  return call([=] { return as_node(make_ands_implicit(expression_planner(reinterpret_cast<Expr*>(condition)))); });
}

void check_insert_allowed(ParseState* parser, ParseNamespaceItem* target, Relation table, List* column_names) {
  call([=] {
    Bitmapset* inserted = nullptr;
    List* columns = CopyGetAttnums(table->rd_att, table, column_names);
    for (int i = 0; i < list_length(columns); ++i) {
      inserted = bms_add_member(inserted, list_nth_int(columns, i) - FirstLowInvalidHeapAttributeNumber);
    }
    compat::check_insert_privilege(parser, target, inserted);
  });
  if (call([=] { return check_enable_rls(table->rd_id, InvalidOid, false); }) == RLS_ENABLED) {
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "COPY FROM not supported with row-level security"}.hint(
        "INSERT obeys the table's policies.");
  }
  call([=] {
    if (!table->rd_islocaltemp) PreventCommandIfReadOnly("COPY FROM");
    PreventCommandIfParallelMode("COPY");
  });
}

void mend_defaults(CopyFromState copy) {
  const Scoped in{CurrentMemoryContext, copy->copycontext};
  copy->volatile_defexprs = false;
  for (int column = 1; column <= copy->rel->rd_att->natts; ++column) {
    ExprState** value = compat::copy_default(copy, column);
    if (value == nullptr) continue;
    Node* expression = as_node((*value)->expr);
    if (const auto* identity = NODE_AS(NextValueExpr, expression)) {
      Expr* from_home = identity_from_home(*identity);
      *value = call([=] { return ExecInitExpr(from_home, nullptr); });
    } else if (default_sequence(copy->rel, column) == InvalidOid) {
      copy->volatile_defexprs |= call([=] { return contain_volatile_functions_not_nextval(expression); });
    }
  }
}

}  // namespace

bool has_remote_defaults(Oid relid) {
  const OpenRelation table{relid, NoLock};
  for (int column = 1; column <= table->rd_att->natts; ++column) {
    const Oid sequence = default_sequence(table.get(), column);
    if (sequence != InvalidOid && concerns_another_node(sequence)) return true;
  }
  return false;
}

uint64_t copy_with_remote_defaults(const CopyStmt& statement, Oid relid, const char* text) {
  check_source_allowed(statement);
  const OpenRelation table{relid, NoLock};
  ParseState* parser = call([] { return make_parsestate(nullptr); });
  parser->p_sourcetext = text;
  ParseNamespaceItem* target =
      call([&] { return addRangeTableEntryForRelation(parser, table.get(), RowExclusiveLock, nullptr, false, false); });
  Node* condition = analyze_condition(parser, target, table.get(), statement.whereClause);
  check_insert_allowed(parser, target, table.get(), statement.attlist);
  CopyFromState copy = call([&] {
    return BeginCopyFrom(parser, table.get(), condition, statement.filename, statement.is_program, nullptr,
                         statement.attlist, statement.options);
  });
  mend_defaults(copy);
  return call([=] {
    const uint64_t rows = CopyFrom(copy);
    EndCopyFrom(copy);
    CommandCounterIncrement();
    return rows;
  });
}

}  // namespace spindle::pg
