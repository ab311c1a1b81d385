#include "pg/txn/moment.hpp"

#include "pg/remote/confinement.hpp"
#include "pg/remote/silence.hpp"
#include "pg/workers/job.hpp"

namespace spindle::pg {
namespace {

// Leaked, as moments may outlive static destructors.
auto& live = *new std::vector<Moment*>;
// A snapshot may serve several queries in turn, with no executor between them to hold its moment.
auto& last_marked = *new std::shared_ptr<Moment>;

// Every request and answer carries the clock besides.
struct TimeReply {
  Timestamp physical = 0;
  bool has_prepared = false;

  static auto fields(auto& self) { return std::tie(self.physical, self.has_prepared); }
};
const Service kTellTime{"snapshot.time", [](core::Reader& /*request*/, core::Writer& reply) {
                          await_horizon_holder();
                          reply.put(TimeReply{physical_time(), has_prepared_flights()});
                        }};

// Finding a node silent takes seconds. This does it again before that is forgotten, so that no session has to.
void ask_silent_nodes() {
  in_transaction([] {
    for (const NodeId node : is_scalable_database() ? all_nodes() : std::vector<NodeId>{}) {
      try {
        if (take_suspicion(node) || is_silent(node)) kTellTime.call(node, {}, Stay::kNo);
      } catch (const Error& error) {
        if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
      }
    }
  });
}
const Job kSilentNodes{"silent nodes", std::chrono::seconds{2}, ask_silent_nodes};

// For one who cannot ask other nodes at what time something prepared here has committed. What is in doubt is left to
// the view.
void learn_prepared_times() {
  constexpr Timestamp kEver = std::numeric_limits<Timestamp>::max();
  if (!has_prepared_flights()) return;
  for (const Flight& flight : flights_until(kEver)) {
    if (flight.prepared && !flight.written) await_landing(flight, kEver, std::chrono::milliseconds{100});
  }
}

constexpr uint32_t kUnmarked = 0;
constexpr uint32_t kInUse = 1;

uint32_t next_id() {
  static uint32_t last = kInUse;
  last = std::max(last + 1, kInUse + 1);
  return last;
}

// Only dirty snapshots use this field, and PostgreSQL copies it along with a snapshot.
uint32& mark_of(Snapshot snapshot) { return snapshot->speculativeToken; }

}  // namespace

Moment::Moment(bool late) : id_(next_id()), late_(late) { live.push_back(this); }

Moment::~Moment() { std::erase(live, this); }

std::shared_ptr<Moment> Moment::of(Snapshot snapshot) {
  const auto found = std::ranges::find(live, mark_of(snapshot), &Moment::id_);
  return found != live.end() ? (*found)->shared_from_this() : nullptr;
}

bool Moment::is_in_use(Snapshot snapshot) { return mark_of(snapshot) != kUnmarked; }

void Moment::note_use(Snapshot snapshot) { mark_of(snapshot) = kInUse; }

std::vector<uint32_t> Moment::live_ids() {
  std::vector<uint32_t> ids;
  ids.reserve(live.size());
  for (const Moment* moment : live) ids.push_back(moment->id_);
  return ids;
}

void Moment::end_transaction() { last_marked.reset(); }

void Moment::mark(Snapshot snapshot) {
  if (std::exchange(mark_of(snapshot), id_) != id_) last_marked = shared_from_this();
}

void Moment::unmark(Snapshot snapshot) { mark_of(snapshot) = kUnmarked; }

std::vector<Timestamp> Moment::ask(std::vector<NodeId> nodes) {
  pin_.emplace();
  if (is_confined()) {
    learn_prepared_times();
    view_.emplace(new_timestamp(), false);
    asked_nobody_ = true;
    return {};
  }
  std::vector<Timestamp> times;
  bool any_prepared = has_prepared_flights();
  const auto ask_these = [&](std::vector<NodeId> these) {
    std::erase(these, this_node());
    Poll result = poll(kTellTime, these);
    std::ranges::move(result.unreachable, std::back_inserter(unreachable_));
    std::ranges::copy(result.unheard, std::back_inserter(unheard_));
    for (const std::string& bytes : result.replies) {
      const auto reply = core::decode<TimeReply>(bytes);
      times.push_back(reply.physical);
      any_prepared = any_prepared || reply.has_prepared;
    }
  };
  ask_these(nodes);
  // What is prepared may have committed, and been seen, at a time that only some other node knows.
  if (any_prepared) {
    std::vector<NodeId> others = all_nodes();
    std::erase_if(others, [&](NodeId node) { return std::ranges::count(nodes, node) > 0; });
    ask_these(std::move(others));
  }
  view_.emplace(new_timestamp(), false);
  return times;
}

void Moment::agree_with(std::span<const NodeId> nodes) { ask({nodes.begin(), nodes.end()}); }

void Moment::agree_with_all() {
  std::vector<NodeId> nodes = storing_nodes();
  std::erase(nodes, this_node());
  const Timestamp start = physical_time();
  const auto times = ask(nodes);
  // A node that lags must hear the time now, or its next commits would fall before it.
  const Timestamp expected = time() - (physical_time() - start);
  if (std::ranges::any_of(times, [=](Timestamp its) { return its < expected; })) poll(kTellTime, nodes);
}

void Moment::set_here() {
  pin_.emplace();
  view_.emplace(new_timestamp(), !IsolationIsSerializable());
  asked_nobody_ = true;
}

void Moment::set_to(Timestamp time) {
  pin_.emplace(time);
  view_.emplace(time, false);
}

void Moment::impose(Snapshot snapshot, const Reads& reads) {
  mark(snapshot);
  if (late_) return;
  View& view = view_.value();
  view.cover(reads);
  view.apply_to(snapshot);
}

TransactionId Moment::oldest_xid() {
  view_.value().cover({});
  return view_->xmin();
}

void Moment::check_reached(NodeId node) {
  if (std::exchange(asked_nobody_, false)) unheard_ = storing_nodes();
  if (std::ranges::count(unheard_, node) == 0 || node == this_node()) return;
  const auto found = std::ranges::find(unreachable_, node, &std::pair<NodeId, Error>::first);
  if (found != unreachable_.end()) {
    Error error = std::move(found->second);
    unreachable_.erase(found);
    if (is_silent(node)) throw Error{std::move(error)};
  }
  // If its clock runs ahead, what it acknowledged before this moment may have a later timestamp.
  const Timestamp its_time = core::decode<TimeReply>(kTellTime.call(node, {}, Stay::kNo)).physical;
  if (std::max(its_time, read_clock()) > std::max(physical_time(), time())) {
    throw Error{
        ERRCODE_T_R_SERIALIZATION_FAILURE,
        fmt::format("the snapshot was taken without the clock of node \"{}\", which runs ahead", node_entry(node).name)}
        .hint("Run the transaction again.");
  }
  std::erase(unheard_, node);
}

}  // namespace spindle::pg
