// Builds the step that scans one table for PostgreSQL's plan at the origin.
#pragma once

#include "pg/plan/expression_writer.hpp"

extern "C" {
#include "nodes/pathnodes.h"
}

namespace spindle::pg {

class ScanWriter final : public ExpressionWriter {
 public:
  // Sends the sites those of `restrictions` that they can apply.
  ScanWriter(PlannerInfo* root, RelOptInfo* table, const List* restrictions);

  [[nodiscard]] List* sent_conditions() const { return sent_; }
  [[nodiscard]] List* kept_conditions() const { return kept_; }
  [[nodiscard]] Oid relid() const { return relid_; }
  Step& step() { return step_; }

  // Adds a column to the step's result, and returns its position. Empty if the sites cannot compute it.
  std::optional<uint32_t> select(Node* value, AttrNumber target);
  void select_attribute(AttrNumber attribute);

  // Each returns whether the sites can do it.
  bool order_by(const List* path_keys);
  bool group_by(Node* value, AttrNumber target);
  bool limit_to(Node* count, Node* offset);

  // How many nodes a scan is likely to visit.
  [[nodiscard]] size_t likely_node_count();

  CustomScan* make_plan(bool partial_aggregates);

 private:
  bool is_own(const Var* column) override { return static_cast<Index>(column->varno) == table_->relid; }
  MaybeSql write_column(const Var* column) override;
  void sample_by(const TableSampleClause& sample);
  uint32_t add_column(std::string text, Oid type, AttrNumber target);
  [[nodiscard]] bool may_compute_early(Node* value) const;
  bool add_sort_key(const PathKey* key);

  RelOptInfo* table_;
  Oid relid_;
  bool is_only_table_;
  Step step_;
  List* sent_ = NIL;
  List* kept_ = NIL;
  std::vector<std::string> columns_, conditions_, groups_, order_;
  std::string sample_, limit_;
};

}  // namespace spindle::pg
