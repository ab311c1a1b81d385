// Looks after one table at its home: surveys it when it may have changed, plans what is due, and drives the mover.
//
// All that must outlast a crash is in the dictionary. A new keeper counts the table, and goes on from there.
#pragma once

#include "pg/growth/board.hpp"
#include "pg/growth/counts.hpp"
#include "pg/growth/filter_upkeep.hpp"
#include "pg/growth/mover.hpp"

namespace spindle::pg {

class Keeper {
 public:
  Keeper(Oid relid, const core::Placement& placement);

  [[nodiscard]] core::TableId table() const { return table_; }
  // The nodes whose being up or down matters to it.
  [[nodiscard]] std::vector<NodeId> nodes() const;
  Counts& counts() { return counts_; }

  void note_placement(const core::Placement& placement);
  // Something other than its rows has changed: the nodes, or its indexes.
  void note_change() { needs_survey_ = true; }

  // Does a short stretch of work if any is due, outside a transaction. Failures are kept for trouble(), and retried.
  // Returns when it wants to be called again, if it knows.
  std::optional<Clock::time_point> work(const board::Demand& demand, Neighbours& neighbours);

  [[nodiscard]] board::Ticket settled() const { return settled_; }
  [[nodiscard]] std::optional<board::Trouble> trouble() const;

 private:
  [[nodiscard]] bool has_work(bool exactly) const;
  void move_some(const Neighbours& neighbours);
  void survey_and_plan(const board::Demand& demand, Neighbours& neighbours);
  // None if moves were left from before.
  std::optional<core::Survey> take_survey(const Neighbours& neighbours);
  bool is_in_grace(const core::Survey& survey);
  // Returns false if all that is due waits for a host that is down.
  bool plan(core::Survey survey, bool exactly, Neighbours& neighbours);
  void split(const core::Survey& survey);
  // Runs `change` in a transaction, if the placement is still the surveyed one.
  void change_surveyed(const core::Survey& survey, const std::function<void()>& change) const;
  void tidy_up(const core::Survey& survey);
  void note_failure(const Error& error, const board::Demand& demand);

  Oid relid_;
  core::TableId table_;
  RelationName name_;
  uint64_t version_ = 0;
  std::vector<NodeId> holders_;
  Counts counts_;
  Mover mover_;
  FilterUpkeep filters_{relid_};

  bool needs_survey_ = true;
  bool moving_ = false;
  bool put_off_ = false;  // Something is due, but waits for a key or for a host.
  board::Ticket settled_ = 0;
  std::optional<Clock::time_point> grace_ends_;
  std::optional<core::Placement> to_make_plain_;
  Clock::time_point next_plain_attempt_;
  std::map<NodeId, int64_t> unanalyzed_rows_;

  std::optional<Error> failure_;
  int failures_ = 0;
  Clock::time_point failing_since_;
  Clock::time_point resume_at_;
  board::Ticket tried_for_ = 0;
};

}  // namespace spindle::pg
