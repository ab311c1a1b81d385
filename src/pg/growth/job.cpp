#include "pg/growth/job.hpp"

#include <set>

#include "pg/base/relation_changes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/growth/keeper.hpp"
#include "pg/workers/job.hpp"
#include "pg/workers/process.hpp"

namespace spindle::pg {
namespace {

constexpr std::chrono::milliseconds kPeriod{250};

class Growth {
 public:
  Growth() {
    watch_relations([this](Oid relid) { note_change(relid); });
  }

  void run_round();

 private:
  // InvalidOid stands for every table.
  void note_change(Oid relid);
  void find_tables();
  void read_tallies();
  void post_report(board::Ticket ticket);

  Neighbours neighbours_;
  std::map<Oid, Keeper> keepers_;
  std::set<Oid> changed_;                // Noted for the next round, since keepers may be at work in this one.
  std::optional<core::Writes> records_;  // The dictionary's tally when it was read, if that is complete.
  bool log_is_tidy_ = false;
  board::Ticket last_ticket_ = 0;
  board::Ticket served_ticket_ = 0;
};

void Growth::note_change(Oid relid) {
  if (relid == InvalidOid || keepers_.contains(relid)) changed_.insert(relid);
}

void Growth::find_tables() {
  const Oid dictionary = dictionary_relation("table_entry");
  const core::Writes tally = read_tally(tally_slot_of(dictionary));
  if (records_ == tally) return;
  const bool complete = !has_writers(dictionary);
  std::map<Oid, core::TableId> at_home;
  for (const auto& [relid, placement] : recorded_placements()) {
    if (placement.home != this_node()) continue;
    at_home[relid] = placement.table;
    Keeper& keeper = keepers_.try_emplace(relid, relid, placement).first->second;
    if (keeper.table() != placement.table) keeper = Keeper{relid, placement};
    keeper.note_placement(placement);
  }
  if (std::erase_if(keepers_, [&](const auto& entry) { return !at_home.contains(entry.first); }) > 0) {
    log_is_tidy_ = false;
  }
  if (!std::exchange(log_is_tidy_, true)) {
    std::set<core::TableId> tables;
    for (const auto& [relid, table] : at_home) tables.insert(table);
    keep_moves_of([&](core::TableId table) { return tables.contains(table); });
  }
  records_ = complete ? std::optional{tally} : std::nullopt;
}

void Growth::read_tallies() {
  struct Question {
    std::vector<TallySlot> slots;
    std::vector<Counts*> askers;
  };
  std::map<NodeId, Question> questions;
  for (auto& [relid, keeper] : keepers_) {
    for (const NodeId node : keeper.nodes()) {
      Question& question = questions[node];  // Even without slots, it tells whether the node is up.
      if (const auto slot = keeper.counts().slot_at(node)) {
        question.slots.push_back(*slot);
        question.askers.push_back(&keeper.counts());
      }
    }
  }
  for (const auto& [node, question] : questions) {
    const auto tallies = neighbours_.read_tallies(node, question.slots);
    for (size_t i = 0; tallies && i < question.askers.size(); ++i) question.askers[i]->note_tally(node, tallies->at(i));
  }
}

void Growth::post_report(board::Ticket ticket) {
  board::Report report{.round = ticket, .settled = ticket};
  for (const auto& [relid, keeper] : keepers_) {
    if (keeper.settled() >= ticket) continue;
    report.settled = std::min(report.settled, keeper.settled());
    ++report.unsettled_tables;
    if (auto trouble = keeper.trouble()) report.troubles.push_back(std::move(*trouble));
  }
  served_ticket_ = report.settled;
  board::post(std::move(report));
}

void Growth::run_round() {
  board::Demand demand = board::begin_round();
  if (served_ticket_ == demand.ticket) demand.awaited = false;
  if (std::exchange(last_ticket_, demand.ticket) != demand.ticket) neighbours_.hope_again();
  in_transaction([this] {
    if (neighbours_.refresh()) note_change(InvalidOid);
    find_tables();
  });
  if (neighbours_.probe_outages()) note_change(InvalidOid);
  const std::set<Oid> changed = std::exchange(changed_, {});
  read_tallies();
  auto next_round = Clock::time_point::max();
  for (auto& [relid, keeper] : keepers_) {
    if (changed.contains(relid) || changed.contains(InvalidOid)) keeper.note_change();
    next_round = std::min(next_round, keeper.work(demand, neighbours_).value_or(next_round));
  }
  if (demand.awaited) post_report(demand.ticket);

  if (next_round >= Clock::now() + kPeriod) return;
  const auto pause = std::chrono::ceil<std::chrono::milliseconds>(next_round - Clock::now());
  if (pause.count() > 0) rest(pause);
  wake_growth_job();
}

const Job kGrowth{"growth", kPeriod, [] {
                    // Never destroyed: static destructors run after PostgreSQL has shut down.
                    static auto& growth = *new Growth;
                    growth.run_round();
                  }};

}  // namespace

void wake_growth_job() { kGrowth.wake(); }

}  // namespace spindle::pg
