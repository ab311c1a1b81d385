#include "pg/growth/keeper.hpp"

#include "pg/catalog/tables.hpp"
#include "pg/growth/keys.hpp"
#include "pg/remote/placements.hpp"
#include "pg/statistics/analysis.hpp"
#include "pg/workers/job.hpp"

extern "C" {
#include "storage/proc.h"
}

namespace spindle::pg {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

// Of moving, before the other tables have their turn.
constexpr auto kStretch = 100ms;
// Loaders often add the key after the rows. Rows spread before then would have to move again.
constexpr auto kGraceWithoutKey = 5s;
constexpr auto kPlainAttemptInterval = 1s;
constexpr int64_t kRowsWorthAnalyzing = 1000;
// A table that is dropped under the keeper fails once or twice, which is nothing to report.
constexpr int kFailuresBeforeWarning = 4;

bool is_anything_due(const core::Survey& survey) {
  return !core::overfull_segments(survey).empty() || !core::plan_moves(survey).empty();
}

}  // namespace

Keeper::Keeper(Oid relid, const core::Placement& placement) : relid_(relid), table_(placement.table), mover_(relid) {
  note_placement(placement);
}

void Keeper::note_placement(const core::Placement& placement) {
  if (std::exchange(version_, placement.version) == placement.version) return;
  holders_ = placement.nodes();
  needs_survey_ = true;
}

std::vector<NodeId> Keeper::nodes() const {
  std::vector<NodeId> needed = holders_;
  const auto destination = mover_.destination();
  if (moving_ && destination && std::ranges::count(needed, *destination) == 0) needed.push_back(*destination);
  return needed;
}

bool Keeper::has_work(bool exactly) const {
  if (moving_ || needs_survey_) return true;
  if (grace_ends_ && Clock::now() >= *grace_ends_) return true;
  return exactly ? put_off_ || counts_.may_be_outdated() : counts_.worth_updating();
}

std::optional<Clock::time_point> Keeper::work(const board::Demand& demand, Neighbours& neighbours) {
  const bool exactly = demand.awaited && settled_ < demand.ticket;
  const bool may_be_plain = to_make_plain_ && Clock::now() >= next_plain_attempt_;
  if (!exactly && !may_be_plain && !has_work(false)) {
    const auto is_down = [&](NodeId node) { return neighbours.is_down(node); };
    if (filters_.is_due() && std::ranges::none_of(holders_, is_down)) filters_.renew();
    return std::nullopt;
  }
  if (std::exchange(tried_for_, demand.ticket) == demand.ticket && Clock::now() < resume_at_) return resume_at_;
  const auto patience = std::chrono::duration_cast<milliseconds>(core::lock_patience(failures_));
  const Scoped patience_ms{LockTimeout, static_cast<int>(patience.count())};
  try {
    for (const NodeId node : holders_) neighbours.require(node);
    if (moving_) {
      move_some(neighbours);
    } else if (has_work(exactly)) {
      survey_and_plan(demand, neighbours);
    } else if (exactly) {
      settled_ = demand.ticket;
    } else {
      next_plain_attempt_ = Clock::now() + kPlainAttemptInterval;
      if (try_to_make_plain(relid_, *to_make_plain_)) to_make_plain_.reset();
    }
    if (exactly && settled_ == demand.ticket) filters_.renew();
    failure_.reset();
    failures_ = 0;
  } catch (const Error& error) {
    note_failure(error, demand);
    return resume_at_;
  }
  return moving_ || needs_survey_ ? std::optional{resume_at_} : std::nullopt;
}

void Keeper::move_some(const Neighbours& neighbours) {
  // The destination is no holder, so nothing has reached it yet. Waiting for it would hold up later splits.
  if (const auto destination = mover_.destination(); destination && neighbours.is_down(*destination)) {
    in_transaction([this] { abandon_plan(table_); });
  }
  for (const auto end = Clock::now() + kStretch; Clock::now() < end;) {
    const auto progress = mover_.advance();
    if (!progress) {
      moving_ = false;
      needs_survey_ = true;
      return;
    }
    failures_ = 0;
    unanalyzed_rows_[progress->move.source] += progress->rows;
    unanalyzed_rows_[progress->move.destination] += progress->rows;
    resume_at_ = Clock::now() + progress->pause;
    if (progress->pause > 0ms) return;
  }
}

std::optional<core::Survey> Keeper::take_survey(const Neighbours& neighbours) {
  core::Survey survey{.hosts = neighbours.hosts()};
  in_transaction([&] {
    call([this] { LockRelationOid(relid_, AccessShareLock); });
    survey.placement = recorded_layout(relid_)->placement();
    note_placement(survey.placement);
    moving_ = next_move(table_).has_value();
    if (moving_) return;
    survey.splittable = !why_unsplittable(relid_, survey.placement.key);
    if (survey.splittable) {
      survey.sizes = counts_.update(relid_, survey.placement);
      counts_.set_capacity(survey.placement.keyed() ? core::effective_capacity(survey) : survey.placement.capacity);
    } else {
      counts_.clear();
      survey.sizes.resize(survey.placement.segments.size());
    }
  });
  return moving_ ? std::nullopt : std::optional{std::move(survey)};
}

bool Keeper::is_in_grace(const core::Survey& survey) {
  if (survey.placement.keyed() || survey.sizes.size() > 1 || survey.rows() <= survey.placement.capacity) return false;
  if (!grace_ends_) grace_ends_ = Clock::now() + kGraceWithoutKey;
  return Clock::now() < *grace_ends_;
}

void Keeper::survey_and_plan(const board::Demand& demand, Neighbours& neighbours) {
  const bool exactly = demand.awaited && settled_ < demand.ticket;
  needs_survey_ = true;
  to_make_plain_.reset();
  filters_.note_change();
  const auto survey = take_survey(neighbours);
  if (!survey) return;
  put_off_ = !exactly && is_in_grace(*survey);
  if (put_off_) {
    needs_survey_ = false;
  } else if (core::wants_another_host(*survey) && neighbours.draw_spare()) {
    return;
  } else if (is_anything_due(*survey)) {
    put_off_ = !plan(*survey, exactly, neighbours);
    needs_survey_ = !put_off_;
    grace_ends_.reset();
  } else if (const auto next = core::without_leavers(*survey, neighbours.leaving())) {
    change_surveyed(*survey, [&] { publish_placement(relid_, *next, hold_all_nodes()); });
  } else {
    tidy_up(*survey);
    needs_survey_ = false;
    grace_ends_.reset();
    settled_ = demand.ticket;
  }
}

bool Keeper::plan(core::Survey survey, bool exactly, Neighbours& neighbours) {
  survey.hosts = neighbours.measured_hosts();
  if (!core::overfull_segments(survey).empty()) {
    split(survey);
    return true;
  }
  std::vector<core::Move> moves = core::plan_moves(survey);
  const auto is_to_down_host = [&](const core::Move& move) { return neighbours.is_down(move.destination); };
  moves.erase(std::ranges::find_if(moves, is_to_down_host), moves.end());
  if (moves.empty()) {
    for (const core::Host& host : survey.hosts) {
      if (exactly) neighbours.require(host.id);
    }
    return false;
  }
  change_surveyed(survey, [&] { log_plan(survey.placement, moves); });
  moving_ = true;
  return true;
}

void Keeper::split(const core::Survey& survey) {
  std::vector<core::Division> divisions;
  in_transaction([&] {
    for (const size_t segment : core::overfull_segments(survey)) divisions.push_back(divide(relid_, survey, segment));
  });
  const core::Split split = core::split(survey, divisions);
  std::vector<NodeId> involved{survey.placement.home};
  for (const core::Division& division : divisions) {
    const NodeId node = survey.placement.segments[division.segment].node;
    if (std::ranges::count(involved, node) == 0) involved.push_back(node);
  }
  change_surveyed(survey, [&] {
    log_plan(split.placement, split.moves);
    publish_placement(relid_, split.placement, involved);
  });
  moving_ = true;
}

void Keeper::change_surveyed(const core::Survey& survey, const std::function<void()>& change) const {
  in_transaction([&] {
    if (begin_change(relid_).version == survey.placement.version) change();
  });
}

void Keeper::tidy_up(const core::Survey& survey) {
  const core::Placement& placement = survey.placement;
  bool changed_much = false;
  for (const auto& [node, rows] : std::exchange(unanalyzed_rows_, {})) {
    const bool much = rows >= std::max(kRowsWorthAnalyzing, survey.rows_at(node) / 10);
    changed_much = changed_much || (much && placement.holds_rows(node));
  }
  if (changed_much) in_transaction([this] { analyze_if_possible(relid_); });
  if (placement.wholly_at(placement.segments.front().node)) to_make_plain_ = placement;
}

void Keeper::note_failure(const Error& error, const board::Demand& demand) {
  if (failures_++ == 0) failing_since_ = Clock::now();
  resume_at_ = Clock::now() + core::retry_delay(failures_, demand.awaited);
  failure_ = error;
  in_transaction([this] {
    if (call([this] { return get_rel_name(relid_); }) != nullptr) name_ = RelationName::of(relid_);
  });
  if (failures_ != kFailuresBeforeWarning || trouble()->is_wait()) return;
  const Error warning = Error{error}.context(fmt::format("splitting or moving table \"{}\"", name_.name));
  call([&] { warning.report(WARNING); });
}

std::optional<board::Trouble> Keeper::trouble() const {
  if (!failure_) return std::nullopt;
  const auto lasted = std::chrono::duration_cast<milliseconds>(Clock::now() - failing_since_);
  return board::Trouble{name_, failure_->sqlstate(), failure_->what(), moving_, lasted.count()};
}

}  // namespace spindle::pg
