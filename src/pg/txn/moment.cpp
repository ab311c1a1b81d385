#include "pg/txn/moment.hpp"

#include "pg/remote/silence.hpp"

namespace spindle::pg {
namespace {

// Leaked, as moments may outlive static destructors.
auto& live = *new std::vector<Moment*>;
// A snapshot may serve several queries in turn, with no executor between them to hold its moment.
auto& last_marked = *new std::shared_ptr<Moment>;

// Every request and answer carries the clock.
const Service kTellTime{"snapshot.time", [](core::Reader& /*request*/, core::Writer& reply) {
                          await_horizon_holder();
                          reply.put(physical_time());
                        }};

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

std::vector<std::string> Moment::ask(std::vector<NodeId> nodes) {
  pin_.emplace();
  std::erase(nodes, this_node());
  Poll result = poll(kTellTime, nodes);
  unreachable_ = std::move(result.unreachable);
  unheard_ = std::move(result.unheard);
  view_.emplace(new_timestamp(), false);
  return std::move(result.replies);
}

void Moment::agree_with(std::span<const NodeId> nodes) { ask({nodes.begin(), nodes.end()}); }

void Moment::agree_with_all() {
  std::vector<NodeId> nodes = storing_nodes();
  std::erase(nodes, this_node());
  const Timestamp start = physical_time();
  const auto replies = ask(nodes);
  // A node that lags must hear the time now, or its next commits would fall before it.
  const Timestamp expected = time() - (physical_time() - start);
  if (std::ranges::any_of(replies, [=](const auto& reply) { return core::decode<Timestamp>(reply) < expected; })) {
    poll(kTellTime, nodes);
  }
}

void Moment::set_here() {
  pin_.emplace();
  view_.emplace(new_timestamp(), !IsolationIsSerializable());
}

void Moment::impose(Snapshot snapshot, std::span<const Oid> tables) {
  mark(snapshot);
  if (late_) return;
  View& view = view_.value();
  view.cover(tables);
  view.apply_to(snapshot);
}

void Moment::check_reached(NodeId node) {
  if (std::ranges::count(unheard_, node) == 0) return;
  const auto found = std::ranges::find(unreachable_, node, &std::pair<NodeId, Error>::first);
  if (found != unreachable_.end()) {
    Error error = std::move(found->second);
    unreachable_.erase(found);
    if (is_silent(node)) throw Error{std::move(error)};
  }
  // It is back. If its clock runs ahead, what it acknowledged before this moment may have a later timestamp.
  const auto its_time = core::decode<Timestamp>(kTellTime.call(node, {}, Stay::kNo));
  if (std::max(its_time, read_clock()) > std::max(physical_time(), time())) {
    throw Error{ERRCODE_T_R_SERIALIZATION_FAILURE,
                fmt::format("node \"{}\" was out of reach when the snapshot was taken", node_entry(node).name)}
        .hint("Run the transaction again.");
  }
  std::erase(unheard_, node);
}

}  // namespace spindle::pg
