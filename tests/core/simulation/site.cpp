#include "site.hpp"

#include <algorithm>

namespace spindle::core::simulation {
namespace {

constexpr uint32_t kDatabase = 1;

Xid after(Xid xid) { return std::max<Xid>(xid + 1, 3); }

int key_of(const Key& bound) { return std::stoi(bound.front().value()); }

}  // namespace

Site::Site(Scheduler& scheduler, NodeId node, const Placement& placement)
    : id(node),
      records{{placement}},
      scheduler_(scheduler),
      machine_offset_(scheduler.between(1, scheduler.chance(50) ? kMillisecond : 500 * kMillisecond)),
      newest_xid_(static_cast<Xid>(-scheduler.between(1, 100))),  // Soon to wrap around.
      newest_ended_(newest_xid_) {
  for (int key = 0; key < kKeys; ++key) {
    if (placement.segments[segment_of(placement, key)].node == id) rows.at(key).push_back({{key, {}}});
  }
  start();
}

void Site::crash() {
  up = false;
  ++boot;
  memory_.reset();
  scheduler_.kill_processes_at(id);
  for (Part* part : std::vector{in_progress}) {
    if (part->state == State::kRunning) set_state(*part, State::kAborted);
  }
}

void Site::start() {
  up = true;
  memory_ = std::make_unique<Memory>(scheduler_.between(2, 32), Ceiling::start(machine_time(), ceiling_));
  memory_->log.note_xid(newest_xid_);
  newest_ended_ = newest_xid_;
  for (Part* part : in_progress) part->flight = 0;
}

void Site::keep_clock_above(Timestamp time) {
  ceiling_ = Ceiling::needed(time, machine_time(), ceiling_).value_or(ceiling_);
}

void Site::observe(Timestamp time) {
  keep_clock_above(time);
  memory_->clock.observe(time);
}

Timestamp Site::new_timestamp() {
  memory_->clock.observe(machine_time() + skew);
  const Timestamp time = memory_->clock.tick();
  keep_clock_above(time);
  return time;
}

Part& Site::begin(TransactionId transaction) {
  newest_xid_ = after(newest_xid_);
  parts.push_back({transaction, newest_xid_});
  return *in_progress.emplace_back(&parts.back());
}

void Site::stamp_prepare(Part& part) {
  part.flight = new_timestamp();
  memory_->log.note_xid(part.xid);
}

Timestamp Site::stamp_commit(Part& part) {
  stamp_prepare(part);
  stamp_finish(part, *part.flight);
  return *part.flight;
}

void Site::stamp_finish(Part& part, Timestamp commit_time) {
  observe(commit_time);
  memory_->log.append({commit_time, part.xid, kDatabase});
  part.flight = part.commit_time = commit_time;
}

void Site::set_state(Part& part, State state) {
  ++state_changes;
  part.state = state;
  if (part.in_progress()) return;
  part.flight.reset();
  std::erase(in_progress, &part);
  if (precedes(newest_ended_, part.xid)) newest_ended_ = part.xid;
}

GlobalId Site::name(Part& part) {
  if (!part.id) part.id = GlobalId{id, boot, ++memory_->named};
  return *part.id;
}

Visibility Site::present() const {
  Visibility snapshot{after(newest_ended_), after(newest_ended_)};
  for (const Part* part : in_progress) snapshot.hide(part->xid, false);
  return snapshot;
}

void Site::rewind(Visibility& snapshot, Timestamp time) const {
  if (!memory_->log.rewind(snapshot, kDatabase, time)) throw Failure{};
}

const Placement& Site::record(const Sees& sees) const {
  return std::find_if(records.rbegin(), records.rend(),
                      [&](const auto& version) { return version.creator == nullptr || sees(*version.creator); })
      ->value;
}

Placement Site::image() const {
  const Placement& recorded = record(is_committed);
  return memory_->learned.version > recorded.version ? memory_->learned : recorded;
}

void Site::adjust_image(const Placement& placement) {
  if (placement.version > memory_->learned.version) memory_->learned = placement;
}

std::vector<std::string> Site::prepared_gids() const {
  std::vector<std::string> gids;
  for (const Part* part : in_progress) {
    if (part->state == State::kPrepared) gids.push_back(part->id->to_string());
  }
  return gids;
}

Key bound_at(int key) { return {std::to_string(key)}; }

size_t segment_of(const Placement& placement, int key) {
  return placement.segment_of([&](size_t segment) { return key - key_of(placement.segments[segment].lower); });
}

KeyRange keys_of(const Placement& placement, size_t segment) {
  KeyRange range;
  if (segment > 0) range.first = key_of(placement.segments[segment].lower);
  if (segment + 1 < placement.segments.size()) range.last = key_of(placement.segments[segment + 1].lower) - 1;
  return range;
}

}  // namespace spindle::core::simulation
