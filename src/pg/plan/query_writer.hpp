// Writes a whole analyzed statement on spread tables as a step's SQL.
#pragma once

#include "pg/plan/expression_writer.hpp"

namespace spindle::pg {

class QueryWriter final : public ExpressionWriter {
 public:
  // Empty if any part must stay at the origin. Writes SELECT, and UPDATE and DELETE of one table.
  std::optional<std::string> write_statement(Query* query);

  struct Table {
    Oid relid;
    Index varno;
    Node* condition;  // The WHERE of the query level that reads it.
  };
  [[nodiscard]] const std::vector<Table>& tables() const { return tables_; }

 private:
  using Text = std::optional<std::string>;

  bool is_own(const Var* /*column*/) override { return true; }
  MaybeSql write_column(const Var* column) override;
  MaybeSql write_subquery(Query* query) override;

  Text write_select(Query* query, bool named_columns);
  Text write_change(Query* query);
  Text write_columns(const List* entries, bool named);
  Text write_source(Node* source);
  Text write_range(Index varno);
  Text write_keys(const List* clauses, const List* entries, bool with_direction);
  bool append(std::string& sql, const char* keyword, Node* expression);

  std::vector<Query*> levels_;
  std::vector<Table> tables_;
};

}  // namespace spindle::pg
