// Writes expressions as SQL that means the same at every site, whatever its settings and OIDs.
//
// Only what is known to read back unchanged is written: immutable C functions and operators over columns. Any part
// that does not depend on the row, from a constant to now(), is left for the origin to compute, as a parameter.
// PostgreSQL's own deparser will not do: it is silently wrong on rewritten trees, and depends on settings.
#pragma once

#include "pg/base/handles.hpp"
#include "pg/exec/step.hpp"

namespace spindle::pg {

struct Sql {
  std::string text;
  Oid collation = InvalidOid;  // What a parser will derive for the text.
};
using MaybeSql = std::optional<Sql>;

class ExpressionWriter {
 public:
  ExpressionWriter() = default;
  ExpressionWriter(const ExpressionWriter&) = delete;
  ExpressionWriter& operator=(const ExpressionWriter&) = delete;
  virtual ~ExpressionWriter() = default;

  // Empty, and without effect, if a site cannot be trusted to compute the expression.
  MaybeSql write(Node* expression);
  // The same for a value that will be returned, compared or grouped, so that its type and collation matter.
  MaybeSql write_value(Node* expression);

  // Whether the origin can compute the expression once, before the step runs.
  bool is_constant(Node* expression);

  // Ends the SQL. The constants so far are its parameters.
  void finish(Step& step, std::string sql, bool partial_aggregates = false);
  // A constant's position among the step's values.
  uint32_t value_of(Node* constant);
  [[nodiscard]] List* values() const;

 protected:
  // Whether the step reads this column. If not, it is constant for the step.
  virtual bool is_own(const Var* column) = 0;
  virtual MaybeSql write_column(const Var* column) = 0;
  virtual MaybeSql write_subquery(Query* /*query*/) { return std::nullopt; }

 private:
  class Arguments;

  static bool varies(Node* node, void* writer);
  MaybeSql write_node(Node* node);
  MaybeSql write_parameter(Node* constant);
  MaybeSql write_conditionally(Node* node);
  MaybeSql write_operator(Node* node, const char* format);
  MaybeSql write_function(FuncExpr* call);
  MaybeSql write_aggregate(Aggref* aggregate);
  MaybeSql write_list_test(ScalarArrayOpExpr* test);
  MaybeSql write_row_comparison(const RowCompareExpr* comparison);
  MaybeSql write_logic(const BoolExpr* logic);
  MaybeSql write_case(CaseExpr* choice);
  MaybeSql write_relabel(const RelabelType* relabel);
  MaybeSql write_sublink(const SubLink* link);
  MaybeSql write_call(Node* node, const std::string& name, const List* arguments);
  MaybeSql write_postfix(Expr* argument, const char* test);

  std::vector<Node*> values_;
  // Within CASE or COALESCE a part may be meant never to run, so the origin must not compute it beforehand.
  bool conditional_ = false;
};

// ` DESC NULLS LAST` and the like. Empty unless `less` is the type's own ordering, or its reverse.
std::optional<std::string> write_direction(Oid type, Oid less, bool nulls_first);

std::string write_column_name(std::string_view alias, Oid relid, AttrNumber attribute);

}  // namespace spindle::pg
