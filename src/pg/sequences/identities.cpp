// An identity column's default is a node of its own, not a function call, so no support function sees it.
#include "pg/base/handles.hpp"
#include "pg/compat.hpp"
#include "pg/sequences/functions.hpp"
#include "pg/sequences/hooks.hpp"

extern "C" {
#include "optimizer/planner.h"
}

namespace spindle::pg {
namespace {

planner_hook_type next_planner = nullptr;

bool is_identity_from_elsewhere(Node* node) {
  const auto* identity = NODE_AS(NextValueExpr, node);
  return identity != nullptr && entry([=] { return concerns_another_node(identity->seqid); });
}

bool has_identity_from_elsewhere(Node* node, void* context) {
  if (node == nullptr) return false;
  if (is_identity_from_elsewhere(node)) return true;
  if (auto* query = NODE_AS(Query, node)) return compat::walk_query(query, has_identity_from_elsewhere, context);
  return compat::walk_expression(node, has_identity_from_elsewhere, context);
}

Node* redirect_identities(Node* node, void* context) {
  if (node == nullptr) return nullptr;
  if (is_identity_from_elsewhere(node)) {
    return entry([=] { return as_node(identity_from_home(*castNode(NextValueExpr, node))); });
  }
  return compat::mutate_children(node, redirect_identities, context);
}

PlannedStmt* plan(Query* query, const char* text, int options, ParamListInfo parameters) {
  const bool writes = query->commandType != CMD_SELECT || query->hasModifyingCTE;
  if (writes && has_identity_from_elsewhere(as_node(query), nullptr)) {
    query = castNode(Query, redirect_identities(as_node(query), nullptr));
  }
  return next_planner(query, text, options, parameters);
}

}  // namespace

void install_identity_planning() {
  next_planner = planner_hook != nullptr ? planner_hook : standard_planner;
  planner_hook = plan;
}

}  // namespace spindle::pg
