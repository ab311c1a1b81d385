#include "pg/plan/query_writer.hpp"

#include <array>

#include "pg/catalog/tables.hpp"
#include "pg/compat.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
}

namespace spindle::pg {
namespace {

bool has_only_known_clauses(const Query* query) {
  return query->cteList == NIL && query->setOperations == nullptr && !query->hasWindowFuncs && !query->hasTargetSRFs &&
         query->groupingSets == NIL && !query->hasDistinctOn && query->withCheckOptions == NIL &&
         query->limitOption != LIMIT_OPTION_WITH_TIES && !query->hasRowSecurity;
}

std::string write_locking(const RowMarkClause& mark) {
  static constexpr std::array kStrengths{"", "KEY SHARE", "SHARE", "NO KEY UPDATE", "UPDATE"};
  static constexpr std::array kPolicies{"", " SKIP LOCKED", " NOWAIT"};
  return fmt::format(" FOR {}{}", kStrengths.at(mark.strength), kPolicies.at(mark.waitPolicy));
}

std::string alias(size_t depth, Index varno) {
  return depth == 0 ? fmt::format("r{}", varno) : fmt::format("r{}_{}", depth, varno);
}

}  // namespace

MaybeSql QueryWriter::write_column(const Var* column) {
  const bool is_version =
      column->varattno < SelfItemPointerAttributeNumber && column->varattno > TableOidAttributeNumber;
  if ((column->varattno <= 0 && !is_version) || column->varlevelsup >= levels_.size() ||
      compat::names_old_or_new_row(column)) {
    return std::nullopt;
  }
  const size_t depth = levels_.size() - 1 - column->varlevelsup;
  const RangeTblEntry* range = rt_fetch(column->varno, levels_[depth]->rtable);
  const std::string table = alias(depth, column->varno);
  if (range->rtekind == RTE_RELATION) {
    return Sql{write_column_name(table, range->relid, column->varattno), column->varcollid};
  }
  if (range->rtekind == RTE_SUBQUERY) return Sql{fmt::format("{}.c{}", table, column->varattno), column->varcollid};
  // A join's or a grouping's column stands for an expression of that level.
  const List* meanings = range->rtekind == RTE_JOIN ? range->joinaliasvars : compat::grouping_expressions(range);
  if (meanings == NIL) return std::nullopt;
  Node* meaning = copy_node(static_cast<Node*>(list_nth(meanings, column->varattno - 1)));
  if (meaning == nullptr) return std::nullopt;
  call([&] { IncrementVarSublevelsUp(meaning, static_cast<int>(column->varlevelsup), 0); });
  return write_value(meaning);
}

MaybeSql QueryWriter::write_subquery(Query* query) {
  auto sql = write_select(query, true);
  if (!sql) return std::nullopt;
  const auto* first = query->targetList != NIL ? linitial_node(TargetEntry, query->targetList) : nullptr;
  return Sql{std::move(*sql), first != nullptr ? exprCollation(as_node(first->expr)) : InvalidOid};
}

bool QueryWriter::append(std::string& sql, const char* keyword, Node* expression) {
  if (expression == nullptr) return true;
  const auto written = write(expression);
  if (written) sql += fmt::format(" {} {}", keyword, written->text);
  return written.has_value();
}

QueryWriter::Text QueryWriter::write_columns(const List* entries, bool named) {
  std::string sql;
  for (const TargetEntry* entry : each<TargetEntry>(entries)) {
    if (entry->resjunk) continue;
    const auto value = write_value(as_node(entry->expr));
    if (!value) return std::nullopt;
    sql += (sql.empty() ? "" : ", ") + value->text;
    if (named) sql += fmt::format(" AS c{}", entry->resno);
  }
  return sql;
}

QueryWriter::Text QueryWriter::write_range(Index varno) {
  Query* query = levels_.back();
  RangeTblEntry* range = rt_fetch(varno, query->rtable);
  const std::string name = alias(levels_.size() - 1, varno);
  if (range->securityQuals != NIL) return std::nullopt;
  if (range->rtekind == RTE_SUBQUERY && !range->security_barrier) {
    const auto inner = write_select(range->subquery, true);
    return inner ? Text{fmt::format("{}({}) {}", range->lateral ? "LATERAL " : "", *inner, name)} : std::nullopt;
  }
  if (range->rtekind != RTE_RELATION || range->tablesample != nullptr || storage_of(range->relid) != Storage::kSpread ||
      (range->inh && call([=] { return has_subclass(range->relid); }))) {
    return std::nullopt;
  }
  check_usable(range->relid);
  tables_.push_back({range->relid, varno, query->jointree->quals});
  return fmt::format("ONLY {} {}", RelationName::of(range->relid).quoted(), name);
}

QueryWriter::Text QueryWriter::write_source(Node* source) {
  if (const auto* reference = NODE_AS(RangeTblRef, source)) return write_range(reference->rtindex);
  static constexpr std::array kJoins{"JOIN", "LEFT JOIN", "FULL JOIN", "RIGHT JOIN"};
  const auto* join = NODE_AS(JoinExpr, source);
  if (join == nullptr || join->jointype >= kJoins.size()) return std::nullopt;
  call(check_stack_depth);
  const auto left = write_source(join->larg);
  const auto right = left ? write_source(join->rarg) : std::nullopt;
  if (!right) return std::nullopt;
  if (join->quals == nullptr && join->jointype == JOIN_INNER) return fmt::format("({} CROSS JOIN {})", *left, *right);
  // FULL JOIN insists on seeing its equalities, or a constant, which a parameter would hide.
  if (join->quals == nullptr || (join->jointype == JOIN_FULL && !IsA(join->quals, OpExpr))) return std::nullopt;
  std::string sql = fmt::format("({} {} {}", *left, kJoins.at(join->jointype), *right);
  return append(sql, "ON", join->quals) ? Text{sql + ")"} : std::nullopt;
}

QueryWriter::Text QueryWriter::write_keys(const List* clauses, const List* entries, bool with_direction) {
  std::string sql;
  for (SortGroupClause* clause : each<SortGroupClause>(clauses)) {
    Node* key = call([=] { return get_sortgroupclause_expr(clause, const_cast<List*>(entries)); });
    const auto value = write_value(key);
    const auto direction = write_direction(exprType(key), clause->sortop, clause->nulls_first);
    if (!value || !direction) return std::nullopt;
    sql += (sql.empty() ? "" : ", ") + value->text + (with_direction ? *direction : "");
  }
  return sql;
}

QueryWriter::Text QueryWriter::write_select(Query* query, bool named_columns) {
  if (query->commandType != CMD_SELECT || !has_only_known_clauses(query)) return std::nullopt;
  if (query->rowMarks != NIL && (!levels_.empty() || list_length(query->rtable) != 1)) return std::nullopt;
  levels_.push_back(query);
  const Finally leave{[this] { levels_.pop_back(); }};

  // The tables first: most statements fail there, and cheaply.
  std::string from;
  for (Node* source : each(query->jointree->fromlist)) {
    const auto written = write_source(source);
    if (!written) return std::nullopt;
    from += (from.empty() ? " FROM " : ", ") + *written;
  }
  const auto columns = write_columns(query->targetList, named_columns);
  if (!columns) return std::nullopt;
  std::string sql = fmt::format("SELECT {}{}{}", query->distinctClause != NIL ? "DISTINCT " : "", *columns, from);
  if (!append(sql, "WHERE", query->jointree->quals)) return std::nullopt;
  const auto groups = write_keys(query->groupClause, query->targetList, false);
  const auto order = write_keys(query->sortClause, query->targetList, true);
  if (!groups || !order) return std::nullopt;
  if (!groups->empty()) sql += " GROUP BY " + *groups;
  if (!append(sql, "HAVING", query->havingQual)) return std::nullopt;
  if (!order->empty()) sql += " ORDER BY " + *order;
  if (!append(sql, "LIMIT", query->limitCount) || !append(sql, "OFFSET", query->limitOffset)) return std::nullopt;
  if (query->rowMarks != NIL) sql += write_locking(*linitial_node(RowMarkClause, query->rowMarks));
  return sql;
}

QueryWriter::Text QueryWriter::write_change(Query* query) {
  if (!has_only_known_clauses(query) || query->hasSubLinks || list_length(query->rtable) != 1) return std::nullopt;
  levels_.push_back(query);
  const auto table = write_range(query->resultRelation);
  if (!table) return std::nullopt;
  std::string sql = (query->commandType == CMD_UPDATE ? "UPDATE " : "DELETE FROM ") + *table;
  for (const char* separator = " SET"; const TargetEntry* entry : each<TargetEntry>(query->targetList)) {
    const auto value = write(as_node(entry->expr));
    if (!value || entry->resjunk) return std::nullopt;
    sql += fmt::format("{} {} = {}", std::exchange(separator, ","),
                       write_column_name("", tables_.front().relid, entry->resno), value->text);
  }
  if (query->commandType == CMD_UPDATE && query->targetList == NIL) return std::nullopt;
  const auto returned = write_columns(query->returningList, false);
  if (!returned || !append(sql, "WHERE", query->jointree->quals)) return std::nullopt;
  return returned->empty() ? sql : sql + " RETURNING " + *returned;
}

std::optional<std::string> QueryWriter::write_statement(Query* query) {
  if (query->commandType == CMD_UPDATE || query->commandType == CMD_DELETE) return write_change(query);
  return write_select(query, false);
}

}  // namespace spindle::pg
