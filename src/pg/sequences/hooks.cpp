// What statements, commits and schema changes mean for sequences at this site.
#include "pg/sequences/hooks.hpp"

#include "pg/base/handles.hpp"
#include "pg/catalog/counterparts.hpp"
#include "pg/compat.hpp"
#include "pg/sequences/entries.hpp"
#include "pg/sequences/functions.hpp"
#include "pg/sequences/page.hpp"
#include "pg/sequences/session.hpp"

extern "C" {
#include "catalog/objectaccess.h"
#include "commands/tablecmds.h"
#include "tcop/utility.h"
}

namespace spindle::pg {
namespace {

ExecutorRun_hook_type next_run = nullptr;
ExecutorFinish_hook_type next_finish = nullptr;
ProcessUtility_hook_type next_utility = nullptr;
object_access_hook_type next_object_access = nullptr;

// Every query passes here, so its errors go on untouched instead of through call() and entry().
template <class F>
void as_statement(F body) {
  enter_statement();
  PG_TRY();
  body();
  PG_FINALLY();
  leave_statement();
  PG_END_TRY();
  entry(hand_back_surplus);
}

template <class... Arguments>
void run_executor(Arguments... arguments) {
  as_statement([=] { next_run(arguments...); });
}

void finish_executor(QueryDesc* query) {
  as_statement([=] { next_finish(query); });
}

bool has_option(const AlterSeqStmt& statement, std::string_view name) {
  for (const DefElem* option : each<DefElem>(statement.options)) {
    if (option->defname == name) return true;
  }
  return false;
}

// ALTER SEQUENCE refuses a range that excludes the current value. That is for the home to judge: an exhausted copy
// restarts instead. The statement then gives it a new file, as it does at the home.
PlannedStmt* restarting_copies(PlannedStmt* planned) {
  const auto* statement = NODE_AS(AlterSeqStmt, planned->utilityStmt);
  if (statement == nullptr || has_option(*statement, "restart") || !is_scalable_database()) return planned;
  if (list_length(statement->options) == (has_option(*statement, "owned_by") ? 1 : 0)) return planned;
  const Oid sequence = call([=] {
    return RangeVarGetRelidExtended(statement->sequence, ShareRowExclusiveLock, RVR_MISSING_OK,
                                    RangeVarCallbackOwnsRelation, nullptr);
  });
  if (!has_home_elsewhere(sequence)) return planned;
  PlannedStmt* changed = copy_node(planned);
  List*& options = castNode(AlterSeqStmt, changed->utilityStmt)->options;
  options = call([&] { return lappend(options, makeDefElem(pstrdup("restart"), nullptr, -1)); });
  return changed;
}

bool drops_this_extension(Node* statement) {
  const auto* drop = NODE_AS(DropStmt, statement);
  if (drop == nullptr || drop->removeType != OBJECT_EXTENSION) return false;
  for (Node* name : each(drop->objects)) {
    if (std::string_view{strVal(name)} == "spindle") return dictionary_relation("sequence_entry") != InvalidOid;
  }
  return false;
}

PlannedStmt* before_utility(PlannedStmt* planned) {
  if (drops_this_extension(planned->utilityStmt) && !XactReadOnly && call(superuser)) release_builtins();
  return restarting_copies(planned);
}

// The lock that a statement took tells which sequences it may have restarted.
template <LOCKMODE Mode>
void exhaust_locked_copies() {
  if (!is_scalable_database()) return;
  for (const auto& [sequence, home] : sequence_homes()) {
    if (home != this_node() && compat::holds_relation_lock(sequence, Mode)) exhaust_copy(sequence);
  }
}

using FollowUp = void (*)();

// Chosen beforehand, since a statement that ends the transaction may free its own tree.
FollowUp follow_up_of(Node* statement) {
  const auto* truncate = NODE_AS(TruncateStmt, statement);
  const auto* discard = NODE_AS(DiscardStmt, statement);
  if (IsA(statement, AlterSeqStmt)) return exhaust_locked_copies<ShareRowExclusiveLock>;
  if (truncate != nullptr && truncate->restart_seqs) return exhaust_locked_copies<AccessExclusiveLock>;
  if (discard != nullptr && (discard->target == DISCARD_ALL || discard->target == DISCARD_SEQUENCES)) {
    return forget_all_remote_values;
  }
  return nullptr;
}

template <class... Arguments>
void process_utility(PlannedStmt* planned, Arguments... arguments) {
  const FollowUp follow_up = follow_up_of(planned->utilityStmt);
  PlannedStmt* to_run = entry([=] { return before_utility(planned); });
  as_statement([=] { next_utility(to_run, arguments...); });
  if (follow_up != nullptr) entry(follow_up);
}

void on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument) {
  if (next_object_access != nullptr) next_object_access(access, catalog, object, column, argument);
  if (access != OAT_DROP || catalog != RelationRelationId || get_rel_relkind(object) != RELKIND_SEQUENCE) return;
  entry([=] { forget_home(object); });
}

// A value drawn here may be covered by a log record that another backend has not flushed yet. A transaction that
// wrote here flushes it with its commit, but one that stored the value only at another node would not.
void flush_draws_before_commit(XactEvent event, void* /*argument*/) {
  if (event != XACT_EVENT_PRE_COMMIT || GetTopTransactionIdIfAny() != InvalidTransactionId) return;
  entry([] {
    for (const Oid sequence : sequences_found_at_home()) {
      if (!compat::holds_relation_lock(sequence, RowExclusiveLock)) continue;
      if (call([=] { return get_rel_relkind(sequence); }) == RELKIND_SEQUENCE) flush_draws(sequence);
    }
  });
}

}  // namespace

void install_sequences() {
  install_sequence_entries();
  install_identity_planning();
  install_sequence_scans();
  next_run = ExecutorRun_hook != nullptr ? ExecutorRun_hook : standard_ExecutorRun;
  ExecutorRun_hook = run_executor;
  next_finish = ExecutorFinish_hook != nullptr ? ExecutorFinish_hook : standard_ExecutorFinish;
  ExecutorFinish_hook = finish_executor;
  next_utility = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
  ProcessUtility_hook = process_utility;
  next_object_access = std::exchange(object_access_hook, on_object_access);
  RegisterXactCallback(flush_draws_before_commit, nullptr);
}

}  // namespace spindle::pg
