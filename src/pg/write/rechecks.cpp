#include "pg/write/rechecks.hpp"

#include <map>

#include "pg/constraints/checks.hpp"
#include "pg/write/tickets.hpp"

extern "C" {
#include "commands/trigger.h"
#include "utils/fmgroids.h"
}

namespace spindle::pg {
namespace {

struct Noted {
  Sought entry;
  ItemPointerData row;
  int level;
};
// Deeper savepoints' come later.
auto& noted = *new std::vector<Noted>;

auto first_noted_at(int level) { return std::ranges::lower_bound(noted, level, {}, &Noted::level); }

// The positions of those in doubt, in order.
std::vector<size_t> find_doubts(std::span<const Noted> rows) {
  std::map<std::optional<NodeId>, std::vector<size_t>> by_node;
  for (size_t i = 0; i < rows.size(); ++i)
    by_node[only_node_for(rows[i].entry, place_of(&rows[i].row).node)].push_back(i);
  std::vector<size_t> doubts;
  for (const auto& [node, positions] : by_node) {
    std::vector<Sought> entries;
    for (const size_t position : positions) entries.push_back(rows[position].entry);
    for (const size_t found : entries_in_doubt(entries, node)) doubts.push_back(positions[found]);
  }
  std::ranges::sort(doubts);
  return doubts;
}

// As after an insertion into a table whose only triggers are the rechecks.
void queue_recheck(const Noted& doubted, EState* executor) {
  const OpenRelation table{doubted.entry.index->table, NoLock};
  call([&] {
    auto* target = makeNode(ResultRelInfo);
    InitResultRelInfo(target, table.get(), 0, nullptr, 0);
    if (target->ri_TrigDesc == nullptr) return;
    Trigger* triggers = target->ri_TrigDesc->triggers;
    const Trigger* end = std::remove_if(triggers, triggers + target->ri_TrigDesc->numtriggers,
                                        [](const Trigger& trigger) { return trigger.tgfoid != F_UNIQUE_KEY_RECHECK; });
    target->ri_TrigDesc->numtriggers = static_cast<int>(end - triggers);
    TupleTableSlot* row = MakeSingleTupleTableSlot(RelationGetDescr(table.get()), &TTSOpsVirtual);
    row->tts_tid = doubted.row;
    ExecARInsertTriggers(executor, target, row, list_make1_oid(doubted.entry.index->id), nullptr);
    ExecDropSingleTupleTableSlot(row);
  });
}

}  // namespace

void note_deferrable_entry(Sought entry, const ItemPointerData& row) {
  noted.push_back({std::move(entry), row, GetCurrentTransactionNestLevel()});
}

size_t deferrable_entry_count() { return noted.end() - first_noted_at(GetCurrentTransactionNestLevel()); }

void queue_rechecks(Triggers triggers) {
  if (noted.empty() || deferrable_entry_count() == 0) return;
  const int level = GetCurrentTransactionNestLevel();
  std::vector<Noted> rows(std::make_move_iterator(first_noted_at(level)), std::make_move_iterator(noted.end()));
  noted.resize(noted.size() - rows.size());
  for (Noted& each : rows) {
    if (is_ticket(each.row)) each.row = redeem_ticket(each.row);
  }
  EState* executor = call(CreateExecutorState);
  {
    const Scoped in{CurrentMemoryContext, executor->es_query_cxt};
    const std::vector<size_t> doubts = find_doubts(rows);
    if (triggers == Triggers::kFired) call(AfterTriggerBeginQuery);
    for (const size_t position : doubts) queue_recheck(rows[position], executor);
  }
  call([=] {
    if (triggers == Triggers::kFired) AfterTriggerEndQuery(executor);
    ExecCloseResultRelations(executor);
    ExecResetTupleTable(executor->es_tupleTable, false);
    FreeExecutorState(executor);
  });
}

void discard_deferrable_entries(int level) { noted.erase(first_noted_at(level), noted.end()); }

}  // namespace spindle::pg
