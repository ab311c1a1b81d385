#include "pg/ddl/hook.hpp"

#include "pg/base/settings.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/ddl/foreign_keys.hpp"
#include "pg/ddl/maintenance.hpp"
#include "pg/ddl/partial_reads.hpp"
#include "pg/ddl/query_results.hpp"
#include "pg/ddl/replay.hpp"
#include "pg/ddl/schema_change.hpp"
#include "pg/ddl/statistics.hpp"
#include "pg/ddl/truncate.hpp"

extern "C" {
#include "commands/extension.h"
}

namespace spindle::pg {
namespace {

ProcessUtility_hook_type next_utility = nullptr;

// Subcommands and the statements of an extension's script are left to each site's run of the whole.
bool is_ours_to_send(const Statement& statement) {
  return settings.propagate_ddl && statement.context != PROCESS_UTILITY_SUBCOMMAND && !creating_extension &&
         !IsInParallelMode() && !RecoveryInProgress() && may_reach_other_sites(statement.tree()) &&
         is_scalable_database();
}

bool is_refused_as_read_only(const Node* tree) {
  return XactReadOnly &&
         !(IsA(tree, LockStmt) || IsA(tree, VacuumStmt) || IsA(tree, ClusterStmt) || IsA(tree, ReindexStmt));
}

// Run as a subcommand in a subtransaction, the statement can no longer tell how its user issued it.
void check_transaction_block(const Statement& statement) {
  Node* tree = statement.tree();
  if (IsA(tree, LockStmt)) call([&] { RequireTransactionBlock(statement.top_level(), "LOCK TABLE"); });
  if (is_concurrent(tree)) {
    const char* name = IsA(tree, IndexStmt) ? "CREATE INDEX CONCURRENTLY" : "ALTER TABLE ... DETACH CONCURRENTLY";
    call([&] { PreventInTransactionBlock(statement.top_level(), name); });
  }
}

// Logical decoding reads this site's log, which has some of the rows, and has moves as inserts and deletes.
void check_publication(const Node* tree) {
  if (!IsA(tree, CreatePublicationStmt) || settings.local_only || !is_scalable_database()) return;
  throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "a publication cannot carry the rows of other nodes"}.hint(
      "To publish only what this site stores, set sd.local_only first.");
}

// Returns false, having done nothing, if the statement concerns only this site.
bool run_everywhere(const Statement& statement) {
  check_publication(statement.tree());
  if (!is_ours_to_send(statement) || is_refused_as_read_only(statement.tree())) return false;
  Node* tree = without_explain(statement.tree());
  if (tree != statement.tree() && !IsA(tree, CreateTableAsStmt) && !IsA(tree, ExecuteStmt)) return false;
  const Reach reach = reach_of(tree);
  if (reach.kind == Reach::kHere) return false;

  if (IsA(tree, CreateTableAsStmt) || IsA(tree, ExecuteStmt) || only_copies_own_columns(tree)) {
    create_from_query(statement);
  } else if (IsA(tree, RefreshMatViewStmt)) {
    refresh_materialized_view(statement);
  } else if (IsA(tree, TruncateStmt)) {
    truncate_everywhere(statement);
  } else if (commits_as_it_goes(statement)) {
    run_node_by_node(statement, reach);
  } else {
    check_transaction_block(statement);
    change_schema(statement, reach);
    if (const auto* analyze = NODE_AS(VacuumStmt, tree)) gather_statistics(analyze, false);
  }
  return true;
}

void process_utility(PlannedStmt* planned, const char* source, bool read_only_tree, ProcessUtilityContext context,
                     ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                     QueryCompletion* completion) {
  if (is_replaying()) context = PROCESS_UTILITY_SUBCOMMAND;  // Those fire no event triggers.
  const Statement statement{next_utility, planned,     source,      read_only_tree, context,
                            parameters,   environment, destination, completion};
  if (entry([&] { return run_everywhere(statement); })) return;
  next_utility(planned, source, read_only_tree, context, parameters, environment, destination, completion);
}

}  // namespace

void install_ddl() {
  next_utility = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
  ProcessUtility_hook = process_utility;
  Effects::install();
  install_partial_reads();  // First, so that it meets the plans that stand in for skipped ones.
  SkippedValidation::install();
  install_truncate();
}

}  // namespace spindle::pg
