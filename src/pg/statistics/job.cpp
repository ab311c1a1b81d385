// What autovacuum would do if it saw whole tables.
//
// The first node analyzes a table when its changes at all nodes together call for that, and when some node has put
// its own numbers in place of the whole table's, as autovacuum, CREATE INDEX and CLUSTER do.
#include "pg/workers/job.hpp"

#include <map>

#include "pg/base/handles.hpp"
#include "pg/base/settings.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/silence.hpp"
#include "pg/statistics/analysis.hpp"

extern "C" {
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "storage/bufmgr.h"
}

namespace spindle::pg {
namespace {

using Clock = std::chrono::steady_clock;

// More often than autovacuum, so as to get there first.
constexpr int kRoundsPerNaptime = 6;

// What a node knows of a table, or all nodes together.
struct State {
  std::string name;  // As a regclass.
  double rows = 0;
  double changes = 0;
  bool has_own_statistics = false;
  bool sizes_differ = false;

  static auto fields(auto& self) { return std::tie(self.name, self.rows, self.changes, self.has_own_statistics); }
};

const Service kReport{"statistics.report", [](core::Reader& /*request*/, core::Writer& reply) {
                        std::vector<State> states;
                        for (const TextRow& row : run_sql_as_site(R"(
    SELECT relid::regclass, reltuples, pg_stat_get_mod_since_analyze(relid),
      pg_stat_get_last_autoanalyze_time(relid) > coalesce(pg_stat_get_last_analyze_time(relid), '-infinity')
    FROM sd.table_entry JOIN pg_class c ON c.oid = relid)")) {
                          states.push_back({row[0].value_or(""), std::stod(row[1].value_or("0")),
                                            std::stod(row[2].value_or("0")), row[3] == "t"});
                        }
                        reply.put(states);
                      }};

// Empty unless every node answers.
std::map<std::string, State> survey_tables() {
  const Poll answers = poll(kReport, all_nodes());
  std::map<std::string, State> tables;
  if (!answers.unheard.empty()) return tables;
  for (const std::string& answer : answers.replies) {
    for (const State& state : core::decode<std::vector<State>>(answer)) {
      const auto [entry, is_new] = tables.try_emplace(state.name, state);
      if (is_new) continue;
      State& whole = entry->second;
      whole.changes += state.changes;
      whole.has_own_statistics = whole.has_own_statistics || state.has_own_statistics;
      whole.sizes_differ = whole.sizes_differ || whole.rows != state.rows;
    }
  }
  return tables;
}

// A table's autovacuum options, or else the server's.
class Thresholds {
 public:
  explicit Thresholds(Relation table) {
    if (table->rd_options != nullptr) own_ = &reinterpret_cast<StdRdOptions*>(table->rd_options)->autovacuum;
  }

  [[nodiscard]] bool enabled() const { return AutoVacuumingActive() && (own_ == nullptr || own_->enabled); }
  [[nodiscard]] double changes(double rows) const {
    return option(&AutoVacOpts::analyze_threshold, autovacuum_anl_thresh) +
           option(&AutoVacOpts::analyze_scale_factor, autovacuum_anl_scale) * std::max(rows, 0.0);
  }
  [[nodiscard]] double dead_rows(double rows) const {
    return option(&AutoVacOpts::vacuum_threshold, autovacuum_vac_thresh) +
           option(&AutoVacOpts::vacuum_scale_factor, autovacuum_vac_scale) * rows;
  }
  [[nodiscard]] double inserts(double rows) const {
    const bool is_own = own_ != nullptr && own_->vacuum_ins_threshold >= -1;
    const int base = is_own ? own_->vacuum_ins_threshold : autovacuum_vac_ins_thresh;
    return base < 0 ? HUGE_VAL : base + option(&AutoVacOpts::vacuum_ins_scale_factor, autovacuum_vac_ins_scale) * rows;
  }

 private:
  template <class T>
  [[nodiscard]] T option(T AutoVacOpts::*field, T otherwise) const {
    return own_ != nullptr && own_->*field >= 0 ? own_->*field : otherwise;
  }

  const AutoVacOpts* own_ = nullptr;
};

// In a transaction of its own, unless the table is gone or locked.
void with_table(const std::string& name, const std::function<void(Relation)>& work) {
  in_transaction([&] {
    const auto id = run_sql_as_site("SELECT to_regclass($1)::oid", {name}).at(0).at(0);
    const Oid relid = std::stoul(id.value_or("0"));
    if (hold_table(relid, false)) work(OpenRelation{relid, NoLock}.get());
  });
}

void analyze_if_due(Relation table, const State& state) {
  const Thresholds thresholds{table};
  const bool is_due = state.sizes_differ || state.has_own_statistics || state.changes > thresholds.changes(state.rows);
  if (thresholds.enabled() ? is_due : state.sizes_differ) analyze_if_possible(table->rd_id, !thresholds.enabled());
}

// Autovacuum weighs this node's dead and new rows against reltuples, which is the whole table's. When they are enough
// for the part that is here, the count of dead rows is raised until it sees that too.
void summon_vacuum_if_due(Relation table) {
  const Thresholds thresholds{table};
  const auto counter = [=](PGFunction function) {
    return static_cast<double>(DatumGetInt64(call([=] { return DirectFunctionCall1(function, table->rd_id); })));
  };
  const double whole = table->rd_rel->reltuples;
  const double own =
      whole * call([=] { return RelationGetNumberOfBlocks(table); }) / std::max(table->rd_rel->relpages, 1);
  const double dead = counter(pg_stat_get_dead_tuples);
  const bool is_due =
      dead > thresholds.dead_rows(own) || counter(pg_stat_get_ins_since_vacuum) > thresholds.inserts(own);
  const double lacking = std::min<double>(thresholds.dead_rows(whole) - dead + 1, INT32_MAX);
  if (!thresholds.enabled() || !is_due || lacking < 1) return;
  call([=] { pgstat_update_heap_dead_tuples(table, -static_cast<int>(lacking)); });
}

void run_round() {
  std::map<std::string, State> tables;
  TextRows with_garbage;
  in_transaction([&] {
    const std::vector<NodeId> nodes = all_nodes();
    if (nodes.size() > 1 && nodes.front() == this_node()) tables = survey_tables();
    const Scoped own_counts{settings.local_only, true};
    with_garbage = run_sql_as_site(R"(
      SELECT relid::regclass FROM sd.table_entry
      WHERE NOT plain AND pg_stat_get_dead_tuples(relid) + pg_stat_get_ins_since_vacuum(relid) > 0)");
  });
  for (const TextRow& table : with_garbage) with_table(table[0].value_or(""), summon_vacuum_if_due);
  // One table's failure, say in an index expression, must not keep the others waiting.
  std::optional<Error> failure;
  for (const auto& entry : tables) {
    const State& state = entry.second;
    if (state.changes == 0 && !state.sizes_differ && !state.has_own_statistics) continue;
    try {
      with_table(state.name, [&](Relation table) { analyze_if_due(table, state); });
    } catch (const Error& error) {
      failure = Error{error}.context("analyzing " + state.name);
    }
  }
  if (failure) throw Error{*failure};
}

const Job kStatistics{"statistics", std::chrono::seconds{1}, [] {
                        static Clock::time_point last_round = Clock::now();
                        const std::chrono::seconds pause{autovacuum_naptime / kRoundsPerNaptime};
                        if (Clock::now() < last_round + pause) return;
                        const Finally rest{[] { last_round = Clock::now(); }};
                        run_round();
                      }};

}  // namespace
}  // namespace spindle::pg
