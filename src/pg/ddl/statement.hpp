// A utility statement on its way through the hook.
#pragma once

#include "pg/base/handles.hpp"

extern "C" {
#include "tcop/utility.h"
}

namespace spindle::pg {

struct Statement {
  ProcessUtility_hook_type next_hook;
  PlannedStmt* planned;
  const char* source;  // May hold other statements too.
  bool read_only_tree;
  ProcessUtilityContext context;
  ParamListInfo parameters;
  QueryEnvironment* environment;
  DestReceiver* destination;
  QueryCompletion* completion;

  [[nodiscard]] Node* tree() const { return planned->utilityStmt; }
  [[nodiscard]] bool top_level() const { return context == PROCESS_UTILITY_TOPLEVEL; }
  [[nodiscard]] std::string text() const;

  // Runs it at this site as it came.
  void run() const;
  // Runs `variant` in its place, leaving that tree unchanged and firing no event triggers.
  void run_as_subcommand(Node* variant) const;
};

// The statement that EXPLAIN explains, before or after analysis. Any other statement is returned as it is.
Node* without_explain(Node* tree);

// Takes CONCURRENTLY out of CREATE INDEX and DETACH PARTITION.
void make_transactional(Node* tree);
// Whether make_transactional() has something to take out.
bool is_concurrent(Node* tree);

}  // namespace spindle::pg
