#include "pg/plan/expression_writer.hpp"

#include <array>

#include "pg/compat.hpp"
#include "pg/plan/sql_names.hpp"
#include "pg/rows/row_codec.hpp"

extern "C" {
#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "optimizer/optimizer.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

// Equal constants share a parameter, as GROUP BY requires of its expressions. The search is linear, so bounded.
constexpr size_t kMostValues = 1000;

Oid default_collation(Oid type) {
  return call([=] { return get_typcollation(type); });
}

template <class T>
T* cast_node(Node* node) {
  return reinterpret_cast<T*>(node);
}

// The executor's own parameters may stand for subqueries, which run when they are first needed.
bool cannot_fail(Node* node) {
  if (const auto* parameter = NODE_AS(Param, node)) return parameter->paramkind == PARAM_EXTERN;
  return IsA(node, Const) || IsA(node, Var) || IsA(node, SQLValueFunction);
}

// As in `false AND x > 1 / 0`, where PostgreSQL's planner drops the other parts without folding their constants.
bool decides(Node* constant, BoolExprType operation) {
  Node* folded = call([=] { return eval_const_expressions(nullptr, constant); });
  const auto* truth = NODE_AS(Const, folded);
  return truth != nullptr && !truth->constisnull && DatumGetBool(truth->constvalue) == (operation == OR_EXPR);
}

// Each site numbers its objects differently. A text search configuration's name is safe, and too common to lose.
bool depends_on_oids(Node* node) {
  const Oid type = exprType(node);
  return !(type == REGCONFIGOID && IsA(node, Const)) && RowCodec::renumbers(type);
}

}  // namespace

// The arguments of one call, and the collation that a parser will give it.
class ExpressionWriter::Arguments {
 public:
  Arguments(ExpressionWriter& writer, const List* nodes) : writer_(writer) {
    for (Node* node : each(nodes)) add(node);
  }

  void add(Node* node) {
    if (auto* entry = NODE_AS(TargetEntry, node)) node = as_node(entry->expr);
    auto sql = written_ ? writer_.write_node(node) : std::nullopt;
    written_ = sql.has_value();
    if (!sql) return;
    if (collation_ == InvalidOid || (collation_ == DEFAULT_COLLATION_OID && sql->collation != InvalidOid)) {
      collation_ = sql->collation;
    } else if (sql->collation != InvalidOid && sql->collation != DEFAULT_COLLATION_OID) {
      written_ = sql->collation == collation_;
    }
    texts_.push_back(std::move(sql->text));
  }

  [[nodiscard]] bool written() const { return written_; }
  [[nodiscard]] Oid collation() const { return collation_; }
  [[nodiscard]] size_t size() const { return texts_.size(); }
  std::string& operator[](size_t i) { return texts_[i]; }
  [[nodiscard]] std::string joined(std::string_view separator = ", ") const {
    return fmt::format("{}", fmt::join(texts_, separator));
  }

  // COLLATE is not written, so a node that would be given another collation than it has is refused.
  [[nodiscard]] MaybeSql result(Node* node, std::string text) const {
    const Oid input = exprInputCollation(node);
    if (!written_ || (input != InvalidOid && input != collation_)) return std::nullopt;
    if (exprCollation(node) == InvalidOid) return Sql{std::move(text)};
    return Sql{std::move(text), collation_ != InvalidOid ? collation_ : default_collation(exprType(node))};
  }

 private:
  ExpressionWriter& writer_;
  std::vector<std::string> texts_;
  Oid collation_ = InvalidOid;
  bool written_ = true;
};

bool ExpressionWriter::varies(Node* node, void* writer) {
  if (node == nullptr) return false;
  switch (nodeTag(node)) {
    case T_Var:
      return static_cast<ExpressionWriter*>(writer)->is_own(cast_node<Var>(node));
    case T_Param:
      return cast_node<Param>(node)->paramkind != PARAM_EXTERN && cast_node<Param>(node)->paramkind != PARAM_EXEC;
    case T_Aggref:
    case T_GroupingFunc:
    case T_WindowFunc:
    case T_SubLink:
    case T_SubPlan:
    case T_AlternativeSubPlan:
    case T_PlaceHolderVar:
    case T_CurrentOfExpr:
    case T_SetToDefault:
    case T_NamedArgExpr:
      return true;
    default:
      return compat::walk_expression(node, varies, writer);
  }
}

bool ExpressionWriter::is_constant(Node* expression) {
  if (IsA(expression, Const)) return true;
  return call([&] {
    return !varies(expression, this) && !expression_returns_set(expression) && !contain_volatile_functions(expression);
  });
}

uint32_t ExpressionWriter::value_of(Node* constant) {
  const auto searched = std::span{values_}.first(std::min(values_.size(), kMostValues));
  const auto found =
      call([&] { return std::ranges::find_if(searched, [=](Node* value) { return equal(value, constant); }); });
  if (found != searched.end()) return found - searched.begin();
  values_.push_back(constant);
  return values_.size() - 1;
}

List* ExpressionWriter::values() const {
  return call([this] {
    List* copies = NIL;
    for (const Node* value : values_) copies = lappend(copies, copyObjectImpl(value));
    return copies;
  });
}

void ExpressionWriter::finish(Step& step, std::string sql, bool partial_aggregates) {
  StepStatement statement{std::move(sql), {}, partial_aggregates};
  for (const Node* value : values_) {
    step.parameter_types.push_back(exprType(value));
    statement.parameter_types.push_back(type_name(step.parameter_types.back()));
  }
  step.statement = core::encode(statement);
}

MaybeSql ExpressionWriter::write(Node* expression) {
  const size_t values_before = values_.size();
  auto sql = write_node(expression);
  if (!sql) values_.resize(values_before);
  return sql;
}

MaybeSql ExpressionWriter::write_value(Node* expression) {
  const size_t values_before = values_.size();
  auto sql = write_node(expression);
  if (sql && sql->collation == exprCollation(expression) && RowCodec::can_carry(exprType(expression))) return sql;
  values_.resize(values_before);
  return std::nullopt;
}

MaybeSql ExpressionWriter::write_parameter(Node* constant) {
  const Oid type = exprType(constant);
  if (values_.size() >= kMostValues || !RowCodec::can_carry(type)) return std::nullopt;
  return Sql{fmt::format("${}", value_of(constant) + 1), default_collation(type)};
}

MaybeSql ExpressionWriter::write_node(Node* node) {
  call(check_stack_depth);
  if (depends_on_oids(node)) return std::nullopt;
  if ((!conditional_ || cannot_fail(node)) && is_constant(node)) return write_parameter(node);
  switch (nodeTag(node)) {
    case T_Var:
      return write_column(cast_node<Var>(node));
    case T_OpExpr:
      return write_operator(node, "({0} {1} {2})");
    case T_DistinctExpr:
      return write_operator(node, "({0} IS DISTINCT FROM {2})");
    case T_NullIfExpr:
      return write_operator(node, "NULLIF({0}, {2})");
    case T_FuncExpr:
      return write_function(cast_node<FuncExpr>(node));
    case T_Aggref:
      return write_aggregate(cast_node<Aggref>(node));
    case T_ScalarArrayOpExpr:
      return write_list_test(cast_node<ScalarArrayOpExpr>(node));
    case T_RowCompareExpr:
      return write_row_comparison(cast_node<RowCompareExpr>(node));
    case T_BoolExpr:
      return write_logic(cast_node<BoolExpr>(node));
    case T_RelabelType:
      return write_relabel(cast_node<RelabelType>(node));
    case T_CollateExpr:
      return write_node(as_node(cast_node<CollateExpr>(node)->arg));
    case T_SubLink:
      return write_sublink(cast_node<SubLink>(node));
    case T_CaseExpr:
    case T_CoalesceExpr:
      return write_conditionally(node);
    case T_MinMaxExpr:
      return write_call(node, cast_node<MinMaxExpr>(node)->op == IS_LEAST ? "LEAST" : "GREATEST",
                        cast_node<MinMaxExpr>(node)->args);
    case T_NullTest: {
      const auto* test = cast_node<NullTest>(node);
      if (call([=] { return type_is_rowtype(exprType(as_node(test->arg))); }) != test->argisrow) return std::nullopt;
      return write_postfix(test->arg, test->nulltesttype == IS_NULL ? "NULL" : "NOT NULL");
    }
    case T_BooleanTest: {
      static constexpr std::array kTests{"TRUE", "NOT TRUE", "FALSE", "NOT FALSE", "UNKNOWN", "NOT UNKNOWN"};
      return write_postfix(cast_node<BooleanTest>(node)->arg, kTests.at(cast_node<BooleanTest>(node)->booltesttype));
    }
    default:
      return std::nullopt;
  }
}

MaybeSql ExpressionWriter::write_conditionally(Node* node) {
  const Scoped inside{conditional_, true};
  if (IsA(node, CaseExpr)) return write_case(cast_node<CaseExpr>(node));
  return write_call(node, "COALESCE", cast_node<CoalesceExpr>(node)->args);
}

MaybeSql ExpressionWriter::write_call(Node* node, const std::string& name, const List* arguments) {
  const Arguments written{*this, arguments};
  return written.result(node, fmt::format("{}({})", name, written.joined()));
}

MaybeSql ExpressionWriter::write_postfix(Expr* argument, const char* test) {
  const auto sql = write_node(as_node(argument));
  return sql ? MaybeSql{{fmt::format("({} IS {})", sql->text, test)}} : std::nullopt;
}

MaybeSql ExpressionWriter::write_operator(Node* node, const char* format) {
  const auto* operation = cast_node<OpExpr>(node);
  const auto name = operator_name(operation->opno);
  // The other two forms cannot name their operator, and find only pg_catalog's.
  if (!name || (!IsA(node, OpExpr) && *name != "=")) return std::nullopt;
  Arguments operands{*this, operation->args};
  if (!operands.written()) return std::nullopt;
  if (operands.size() == 1) return operands.result(node, fmt::format("({} {})", *name, operands[0]));
  return operands.result(node, fmt::format(fmt::runtime(format), operands[0], *name, operands[1]));
}

// Casts too are written as calls: as casts, they would all be explicit, and truncate where they should refuse.
MaybeSql ExpressionWriter::write_function(FuncExpr* call) {
  const auto name = function_name(call->funcid);
  if (!name) return std::nullopt;
  Arguments arguments{*this, call->args};
  if (!arguments.written()) return std::nullopt;
  if (call->funcvariadic) arguments[arguments.size() - 1].insert(0, "VARIADIC ");
  return arguments.result(as_node(call), fmt::format("{}({})", *name, arguments.joined()));
}

MaybeSql ExpressionWriter::write_aggregate(Aggref* aggregate) {
  const auto name = aggregate_name(aggregate->aggfnoid);
  if (!name || aggregate->aggkind != AGGKIND_NORMAL || aggregate->aggorder != NIL || aggregate->agglevelsup != 0) {
    return std::nullopt;
  }
  const Arguments arguments{*this, aggregate->args};
  std::string text = fmt::format("{}({}{})", *name, aggregate->aggdistinct != NIL ? "DISTINCT " : "",
                                 aggregate->aggstar ? "*" : arguments.joined());
  if (aggregate->aggfilter != nullptr) {
    const auto filter = write_node(as_node(aggregate->aggfilter));
    if (!filter) return std::nullopt;
    text += fmt::format(" FILTER (WHERE {})", filter->text);
  }
  return arguments.result(as_node(aggregate), std::move(text));
}

MaybeSql ExpressionWriter::write_list_test(ScalarArrayOpExpr* test) {
  const auto name = operator_name(test->opno);
  if (!name) return std::nullopt;
  Arguments operands{*this, test->args};
  if (!operands.written()) return std::nullopt;
  // A subquery that yields one array would be read as the list itself.
  if (IsA(lsecond(test->args), SubLink)) return std::nullopt;
  return operands.result(as_node(test),
                         fmt::format("({} {} {} ({}))", operands[0], *name, test->useOr ? "ANY" : "ALL", operands[1]));
}

MaybeSql ExpressionWriter::write_row_comparison(const RowCompareExpr* comparison) {
  const auto name = operator_name(linitial_oid(comparison->opnos));
  std::vector<std::string> left;
  std::vector<std::string> right;
  for (int i = 0; i < list_length(comparison->opnos); ++i) {
    if (!name || operator_name(list_nth_oid(comparison->opnos, i)) != name) return std::nullopt;
    Arguments pair{*this, NIL};
    pair.add(static_cast<Node*>(list_nth(comparison->largs, i)));
    pair.add(static_cast<Node*>(list_nth(comparison->rargs, i)));
    if (!pair.written() || pair.collation() != list_nth_oid(comparison->inputcollids, i)) return std::nullopt;
    left.push_back(pair[0]);
    right.push_back(pair[1]);
  }
  return Sql{fmt::format("(ROW({}) {} ROW({}))", fmt::join(left, ", "), *name, fmt::join(right, ", "))};
}

MaybeSql ExpressionWriter::write_logic(const BoolExpr* logic) {
  std::string text = logic->boolop == NOT_EXPR ? "(NOT " : "(";
  for (const char* separator = ""; Node * argument : each(logic->args)) {
    const auto sql = write_node(argument);
    if (!sql || (is_constant(argument) && decides(argument, logic->boolop))) return std::nullopt;
    text += std::exchange(separator, logic->boolop == AND_EXPR ? " AND " : " OR ") + sql->text;
  }
  return Sql{text + ")"};
}

MaybeSql ExpressionWriter::write_case(CaseExpr* choice) {
  if (choice->arg != nullptr) return std::nullopt;
  Arguments parts{*this, NIL};
  for (CaseWhen* branch : each<CaseWhen>(choice->args)) {
    parts.add(as_node(branch->expr));
    parts.add(as_node(branch->result));
  }
  parts.add(as_node(choice->defresult));
  if (!parts.written()) return std::nullopt;
  std::string text = "CASE";
  for (size_t i = 0; i + 1 < parts.size(); i += 2) text += fmt::format(" WHEN {} THEN {}", parts[i], parts[i + 1]);
  return parts.result(as_node(choice), fmt::format("{} ELSE {} END", text, parts[parts.size() - 1]));
}

MaybeSql ExpressionWriter::write_relabel(const RelabelType* relabel) {
  auto sql = write_node(as_node(relabel->arg));
  if (!sql || relabel->resulttype == exprType(as_node(relabel->arg))) return sql;
  if (!RowCodec::can_carry(relabel->resulttype)) return sql;  // anyenum and the like, which the parser adds again.
  const Oid collation = default_collation(relabel->resulttype);
  const bool inherits = collation != InvalidOid && sql->collation != InvalidOid;
  return Sql{fmt::format("{}::{}", sql->text, type_name(relabel->resulttype)), inherits ? sql->collation : collation};
}

MaybeSql ExpressionWriter::write_sublink(const SubLink* link) {
  const auto query = write_subquery(cast_node<Query>(link->subselect));
  if (!query) return std::nullopt;
  if (link->subLinkType == EXISTS_SUBLINK) return Sql{fmt::format("(EXISTS ({}))", query->text)};
  if (link->subLinkType == EXPR_SUBLINK) return Sql{fmt::format("({})", query->text), query->collation};
  const auto* test = NODE_AS(OpExpr, link->testexpr);
  if (link->subLinkType != ANY_SUBLINK || test == nullptr || !IsA(lsecond(test->args), Param)) return std::nullopt;
  const auto name = operator_name(test->opno);
  const auto value = write_node(static_cast<Node*>(linitial(test->args)));
  if (!name || !value || value->collation != test->inputcollid || query->collation != test->inputcollid) {
    return std::nullopt;
  }
  return Sql{fmt::format("({} {} ANY ({}))", value->text, *name, query->text)};
}

std::optional<std::string> write_direction(Oid type, Oid less, bool nulls_first) {
  const TypeCacheEntry* own = call([=] { return lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR); });
  if (less != own->lt_opr && less != own->gt_opr) return std::nullopt;
  const bool descending = less == own->gt_opr;
  const char* nulls = nulls_first ? " NULLS FIRST" : " NULLS LAST";
  return fmt::format("{}{}", descending ? " DESC" : "", nulls_first == descending ? "" : nulls);
}

std::string write_column_name(std::string_view alias, Oid relid, AttrNumber attribute) {
  const char* name = call([=] { return quote_identifier(get_attname(relid, attribute, false)); });
  return alias.empty() ? name : fmt::format("{}.{}", alias, name);
}

}  // namespace spindle::pg
