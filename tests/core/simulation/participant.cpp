#include "participant.hpp"

#include <algorithm>

namespace spindle::core::simulation {
namespace {

Version<Row>* find_version(Site& site, int key, const Sees& sees) {
  auto& versions = site.rows.at(key);
  const auto found = std::find_if(versions.rbegin(), versions.rend(), [&](auto& one) { return is_visible(one, sees); });
  return found != versions.rend() ? &*found : nullptr;
}

// A row only ever gains writers, so changes cannot cancel out.
Balance digest_of(const Row& row) { return {uint64_t{1} << (4 * row.key), row.writers.count()}; }

}  // namespace

Part& Participant::part() {
  if (part_ == nullptr) part_ = &site_.begin(transaction_);
  return *part_;
}

Sees Participant::under(const Visibility& snapshot) const {
  return
      [&snapshot, this](const Part& part) { return &part == part_ || (is_committed(part) && snapshot.sees(part.xid)); };
}

Task Participant::tell_time() {
  answer.gids = site_.prepared_gids();  // Every answer carries the clock.
  co_return;
}

Task Participant::lock_placement(Lock mode) {
  if (world_.options.flaw == Flaw::kNoPlacementLock) co_return;
  const auto conflicts = [&](const Part* other) {
    return other != part_ && other->placement_lock != Lock::kNone &&
           std::max(other->placement_lock, mode) == Lock::kExclusive;
  };
  const Timestamp deadline = scheduler_.now() + kPatience;
  while (std::ranges::any_of(site_.in_progress, conflicts)) co_await scheduler_.poll(deadline);
  part().placement_lock = mode;
}

Task Participant::take_view(Timestamp time, Visibility& snapshot) {
  site_.observe(time);
  const auto may_be_earlier = [time](const Part* part) { return part->flight && *part->flight <= time; };
  const Timestamp deadline = scheduler_.now() + kPatience;
  while (world_.options.flaw != Flaw::kNoWait && std::ranges::any_of(site_.in_progress, may_be_earlier)) {
    co_await scheduler_.poll(deadline);
  }
  co_await scheduler_.pause();
  snapshot = site_.present();
  co_await scheduler_.pause();
  if (world_.options.flaw != Flaw::kNoRewind) site_.rewind(snapshot, time);
}

Task Participant::await_prepared_writers(KeyRange range) {
  if (world_.options.flaw == Flaw::kNoWaitForPrepared) co_return;
  std::vector<const Part*> writers{site_.records.back().creator};
  for (int key = range.first; key <= range.last; ++key) {
    for (const auto& version : site_.rows.at(key)) writers.insert(writers.end(), {version.creator, version.deleter});
  }
  const Timestamp deadline = scheduler_.now() + kPatience;
  for (const Part* writer : writers) {
    while (writer != nullptr && writer->state == State::kPrepared) co_await scheduler_.poll(deadline);
  }
}

Task Participant::scan(Scan scan) {
  if (scan.writes) co_await lock_placement(Lock::kShare);
  if (scan.reading == Reading::kSole) co_await await_prepared_writers(scan.range);
  Visibility snapshot = site_.present();
  if (scan.reading != Reading::kSole) co_await take_view(scan.time, snapshot);
  const Sees sees = under(snapshot);
  const auto refutes = [&](const Placement& placement) {
    if (placement.stamp_of(site_.id) == scan.stamp || world_.options.flaw == Flaw::kNoStampCheck) return false;
    answer.placement = placement;
    return true;
  };
  if (needs_present_placement(scan.reading, scan.writes) && refutes(site_.record(is_committed))) co_return;
  if (refutes(site_.record(sees))) co_return;
  if (scan.writes) {
    co_await update(scan.range.first, sees, scan.reading == Reading::kOfTransaction);
    co_return;
  }
  for (int key = scan.range.first; key <= scan.range.last; ++key) {
    for (const auto& version : site_.rows.at(key)) {
      if (is_visible(version, sees)) answer.rows.push_back(version.value);
    }
  }
}

Task Participant::update(int key, const Sees& sees, bool repeatable) {
  const Timestamp deadline = scheduler_.now() + kPatience;
  Version<Row>* version = find_version(site_, key, sees);
  while (version != nullptr && version->deleter != nullptr && version->deleter->state != State::kAborted) {
    if (version->deleter->in_progress()) {
      co_await scheduler_.poll(deadline);
    } else if (repeatable) {
      throw Failure{};
    } else {
      version = find_version(site_, key, is_committed);
    }
  }
  if (version == nullptr) co_return;
  version->deleter = &part();
  part_->wrote = true;
  Row row = version->value;
  row.writers.set(transaction_);
  site_.rows.at(key).push_back({row, part_});
  answer.rows.push_back(row);
}

Task Participant::read_placement(Timestamp time) {
  Visibility snapshot;
  co_await take_view(time, snapshot);
  answer.placement = site_.record(under(snapshot));
}

Task Participant::lock_for_move(Lock mode, uint64_t stamp) {
  co_await lock_placement(mode);
  if (site_.record(is_committed).stamp_of(site_.id) != stamp) throw Failure{};
}

Task Participant::give_rows(KeyRange range, int64_t most) {
  for (int key = range.first; key <= range.last; ++key) {
    if (answer.increment.rows == most) {
      answer.increment.took_all = false;
      answer.increment.rest = bound_at(key);
      co_return;
    }
    if (Version<Row>* version = find_version(site_, key, is_committed)) {
      version->deleter = &part();
      part_->wrote = true;
      answer.rows.push_back(version->value);
      ++answer.increment.rows;
    }
  }
}

Task Participant::take_rows(std::vector<Row> rows) {
  part().wrote = true;
  for (const Row& row : rows) site_.rows.at(row.key).push_back({row, part_});
  co_return;
}

Task Participant::record(Placement placement) {
  const Timestamp deadline = scheduler_.now() + kPatience;
  while (site_.records.back().creator != nullptr && site_.records.back().creator->in_progress()) {
    co_await scheduler_.poll(deadline);
  }
  part().wrote = true;
  site_.records.push_back({std::move(placement), part_});
}

Task Participant::hold_rows(Timestamp time) {
  co_await lock_placement(Lock::kShare);
  const uint64_t present = site_.record(is_committed).stamp_of(site_.id);
  Visibility snapshot;
  co_await take_view(time, snapshot);
  answer.rows_moved = site_.record(under(snapshot)).stamp_of(site_.id) != present;
}

Task Participant::find_changes(Use use, std::vector<int> keys, Timestamp time) {
  const auto conflicts = [&](const Part* other) {
    return (use.reads && other->commit_lock.writes) || (use.writes && other->commit_lock.reads);
  };
  const Timestamp deadline = scheduler_.now() + kPatience;
  while (std::ranges::any_of(site_.in_progress, conflicts)) co_await scheduler_.poll(deadline);
  if (world_.options.flaw != Flaw::kNoCommitLock) part().commit_lock = use;
  part().wrote = true;
  if (!use.reads) co_return;
  Visibility before;
  co_await take_view(time, before);
  Visibility after = site_.present();
  if (!site_.prepared_gids().empty()) co_await take_view(site_.new_timestamp(), after);
  for (const int key : keys) {
    if (const auto* version = find_version(site_, key, under(before)))
      answer.balance.subtract(digest_of(version->value));
    if (const auto* version = find_version(site_, key, under(after))) answer.balance.add(digest_of(version->value));
  }
}

Task Participant::prepare(GlobalId id) {
  if (part().state == State::kAborted) throw Failure{};
  if (part_->state != State::kRunning) co_return;
  if (scheduler_.chance(world_.weather.lost)) throw Failure{};  // As by a deferred constraint.
  part_->id = id;
  site_.stamp_prepare(*part_);
  co_await scheduler_.pause();
  site_.set_state(*part_, State::kPrepared);
}

// The origin's order and recovery may both come here, at the same time.
Task Participant::finish(GlobalId id, std::optional<Timestamp> commit_time) {
  abort();
  const auto found = std::ranges::find(site_.in_progress, id, &Part::id);
  if (found == site_.in_progress.end()) co_return;
  Part& prepared = **found;
  if (commit_time) site_.stamp_finish(prepared, *commit_time);
  co_await scheduler_.pause();
  if (prepared.in_progress()) site_.set_state(prepared, commit_time ? State::kCommitted : State::kAborted);
}

Task Participant::commit_alone() {
  if (part().state == State::kAborted) throw Failure{};
  if (part_->state != State::kRunning) co_return;
  site_.stamp_commit(*part_);
  co_await scheduler_.pause();
  commit();
}

void Participant::commit() {
  if (!wrote()) return abort();
  site_.set_state(*part_, State::kCommitted);
  world_.history.decide(transaction_, part_->commit_time.value());
}

void Participant::abort() {
  if (part_ != nullptr && part_->state == State::kRunning) site_.set_state(*part_, State::kAborted);
}

Task Participant::dismiss() { co_return abort(); }

Task Participant::tell_outcome(GlobalId id) {
  const bool running = std::ranges::count(site_.in_progress, id, &Part::id) > 0;
  co_await scheduler_.pause();
  std::optional<Timestamp> commit_time;
  for (const Decision& decision : site_.decisions) {
    if (decision.part->id == id && is_committed(*decision.part)) commit_time = decision.part->commit_time;
  }
  answer.verdict = Verdict::of(running, commit_time);
}

Task Participant::list_prepared() {
  answer.gids = site_.prepared_gids();
  co_return;
}

}  // namespace spindle::core::simulation
