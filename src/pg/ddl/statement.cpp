#include "pg/ddl/statement.hpp"

namespace spindle::pg {
namespace {

bool* concurrent_flag(Node* tree) {
  if (auto* index = NODE_AS(IndexStmt, tree)) return &index->concurrent;
  if (const auto* alter = NODE_AS(AlterTableStmt, tree)) {
    // The grammar allows no other subcommand beside it.
    const auto* command = linitial_node(AlterTableCmd, alter->cmds);
    if (command->subtype == AT_DetachPartition) return &castNode(PartitionCmd, command->def)->concurrent;
  }
  return nullptr;
}

}  // namespace

std::string Statement::text() const {
  if (planned->stmt_location < 0) return source;
  const std::string_view rest{source + planned->stmt_location};
  return std::string{planned->stmt_len > 0 ? rest.substr(0, planned->stmt_len) : rest};
}

void Statement::run() const {
  call([this] {
    next_hook(planned, source, read_only_tree, context, parameters, environment, destination, completion);
  });
}

void Statement::run_as_subcommand(Node* variant) const {
  PlannedStmt wrapper = *planned;
  wrapper.utilityStmt = variant;
  Statement inner = *this;
  inner.planned = &wrapper;
  inner.read_only_tree = true;
  inner.context = PROCESS_UTILITY_SUBCOMMAND;
  if (completion != nullptr) InitializeQueryCompletion(completion);
  inner.run();
}

Node* without_explain(Node* tree) {
  const auto* explain = NODE_AS(ExplainStmt, tree);
  if (explain == nullptr) return tree;
  const auto* query = NODE_AS(Query, explain->query);
  return query != nullptr && query->utilityStmt != nullptr ? query->utilityStmt : explain->query;
}

void make_transactional(Node* tree) {
  if (bool* concurrent = concurrent_flag(tree)) *concurrent = false;
}

bool is_concurrent(Node* tree) {
  const bool* concurrent = concurrent_flag(tree);
  return concurrent != nullptr && *concurrent;
}

}  // namespace spindle::pg
