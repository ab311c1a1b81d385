#include "pg/write/routed_tables.hpp"

#include <map>

#include "pg/base/handles.hpp"
#include "pg/base/relation_changes.hpp"

extern "C" {
#include "commands/trigger.h"
#include "utils/resowner.h"
}

namespace spindle::pg {
namespace {

struct HeldTable {
  Relation relation;  // Null while nothing needs it.
  const TableAmRoutine* proxy;
  int level;  // A table made in a savepoint must be closed before that rolls back.
  std::shared_ptr<int> claims = std::make_shared<int>(0);
  bool lost = false;

  void hold(Relation table) {
    table->rd_tableam = proxy;
    if (relation != nullptr) return;
    const Scoped owner{CurrentResourceOwner, TopTransactionResourceOwner};
    call([=] { RelationIncrementReferenceCount(table); });
    relation = table;
  }

  void release() {
    if (relation == nullptr) return;
    const Scoped owner{CurrentResourceOwner, TopTransactionResourceOwner};
    relation->rd_tableam = GetHeapamTableAmRoutine();
    RelationClose(std::exchange(relation, nullptr));
  }
};

std::map<Oid, HeldTable> held;
std::vector<const RoutedWrites*> statements;
bool rolled_back = false;

void switch_again(Oid relid) {
  for (auto& [id, table] : held) {
    if (table.relation == nullptr || (relid != InvalidOid && relid != id)) continue;
    table.relation->rd_tableam = table.proxy;
    // During a rollback the rebuilding is put off, and we shall not hear of it.
    table.lost = table.lost || (!table.relation->rd_isvalid && *table.claims > 0);
  }
}

}  // namespace

RoutedWrites::RoutedWrites(const TableAmRoutine* proxy) : proxy_(proxy) { statements.push_back(this); }

RoutedWrites::~RoutedWrites() {
  std::erase(statements, this);
  for (const auto& claim : claims_) --*claim;
}

void RoutedWrites::add(Oid relid) {
  const OpenRelation table{relid, NoLock};
  if (table->rd_tableam != GetHeapamTableAmRoutine() && table->rd_tableam != proxy_) {
    throw unsupported("an access method other than heap");
  }
  HeldTable& entry =
      held.try_emplace(relid, HeldTable{nullptr, proxy_, GetCurrentTransactionNestLevel()}).first->second;
  entry.hold(table.get());
  ++*claims_.emplace_back(entry.claims);
}

std::vector<std::string> conflict_arbiters(Relation table, const TupleTableSlot* row) {
  const EState* executor = statements.back()->executor();
  const ResultRelInfo* chosen = nullptr;
  for (const List* targets : {executor->es_opened_result_relations, executor->es_tuple_routing_result_relations}) {
    for (const ResultRelInfo* target : each<ResultRelInfo>(targets)) {
      const bool has_row = target->ri_newTupleSlot == row || target->ri_PartitionTupleSlot == row;
      if (target->ri_RelationDesc == table && (chosen == nullptr || has_row)) chosen = target;
    }
  }
  if (chosen == nullptr) throw Error{ERRCODE_INTERNAL_ERROR, "ON CONFLICT runs outside the statement that routes it"};
  std::vector<std::string> names;
  names.reserve(list_length(chosen->ri_onConflictArbiterIndexes));
  for (int i = 0; i < list_length(chosen->ri_onConflictArbiterIndexes); ++i) {
    names.emplace_back(call([=] { return get_rel_name(list_nth_oid(chosen->ri_onConflictArbiterIndexes, i)); }));
  }
  return names;
}

bool system_columns_are_returned() { return std::ranges::any_of(statements, &RoutedWrites::returns_system_columns); }

void release_idle_tables() {
  for (auto& [relid, table] : held) {
    if (table.relation != nullptr && *table.claims == 0 && !AfterTriggerPendingOnRel(relid)) table.release();
  }
}

void hold_tables_with_triggers_due() {
  if (!std::exchange(rolled_back, false)) return;
  for (auto& [relid, table] : held) {
    const bool is_intact = table.relation != nullptr && table.relation->rd_isvalid;
    if (!is_intact && AfterTriggerPendingOnRel(relid)) table.hold(OpenRelation{relid, NoLock}.get());
  }
}

void release_tables(int level) {
  for (auto& [relid, table] : held) {
    if (table.level >= level) table.release();
  }
  std::erase_if(held, [=](const auto& entry) { return entry.second.level >= level; });
  rolled_back = !held.empty();
}

void hand_tables_to_outer_savepoint(int level) {
  for (auto& [relid, table] : held) table.level = std::min(table.level, level - 1);
}

void check_proxy_held() {
  for (const auto& [relid, table] : held) {
    if (table.lost) throw unsupported("rolling back a change to a table's definition while a statement writes it");
  }
}

void install_routed_tables() { watch_relations(switch_again); }

}  // namespace spindle::pg
