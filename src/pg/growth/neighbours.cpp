#include "pg/growth/neighbours.hpp"

#include "pg/base/handles.hpp"
#include "pg/catalog/spare_nodes.hpp"
#include "pg/growth/census.hpp"
#include "pg/workers/job.hpp"

extern "C" {
#include "storage/proc.h"
}

namespace spindle::pg {
namespace {

using namespace std::chrono_literals;

const Service kReadTallies{"growth.read_tallies", [](core::Reader& request, core::Writer& reply) {
                             std::vector<core::Writes> tallies;
                             for (const TallySlot slot : request.get<std::vector<TallySlot>>()) {
                               tallies.push_back(read_tally(slot));
                             }
                             reply.put(tallies);
                           }};

}  // namespace

bool Neighbours::refresh() {
  std::vector<NodeId> hosts;
  std::vector<NodeId> leaving;
  for (const NodeEntry& node : node_entries()) {
    if (node.takes_segments()) hosts.push_back(node.id);
    if (node.leaving) leaving.push_back(node.id);
  }
  std::erase_if(outages_, [](const auto& outage) { return std::ranges::count(all_nodes(), outage.first) == 0; });
  const bool changed = hosts != hosts_ || leaving != leaving_;
  hosts_ = std::move(hosts);
  leaving_ = std::move(leaving);
  return changed;
}

std::vector<core::Host> Neighbours::hosts() const {
  std::vector<core::Host> hosts;
  hosts.reserve(hosts_.size());
  for (const NodeId id : hosts_) hosts.push_back({id});
  return hosts;
}

std::vector<core::Host> Neighbours::measured_hosts() {
  std::vector<core::Host> measured = hosts();
  for (core::Host& host : measured) {
    Load& load = loads_[host.id];
    // With thousands of tables, measuring takes longer than a small split, so one figure serves many.
    if (const auto start = Clock::now();
        start >= load.expires && ask(host.id, [&] { load.value = load_of(host.id); })) {
      load.expires = start + 20 * (Clock::now() - start - 3ms);
    }
    host = {host.id, load.value, !is_down(host.id)};
  }
  return measured;
}

std::optional<std::vector<core::Writes>> Neighbours::read_tallies(NodeId node, const std::vector<TallySlot>& slots) {
  std::string reply;
  if (!ask(node, [&] { reply = kReadTallies.call(node, core::encode(slots), Stay::kNo); })) return std::nullopt;
  return core::decode<std::vector<core::Writes>>(reply);
}

bool Neighbours::probe_outages() {
  std::vector<NodeId> down;
  down.reserve(outages_.size());
  for (const auto& [node, outage] : outages_) down.push_back(node);
  for (const NodeId node : down) read_tallies(node, {});
  return outages_.size() < down.size();
}

void Neighbours::require(NodeId node) const {
  if (const auto outage = outages_.find(node); outage != outages_.end()) throw Error{outage->second.error};
}

void Neighbours::hope_again() {
  for (auto& [node, outage] : outages_) outage = {outage.error};
}

bool Neighbours::ask(NodeId node, const std::function<void()>& question) {
  const auto start = Clock::now();
  if (const auto outage = outages_.find(node); outage != outages_.end() && start < outage->second.retry_at)
    return false;
  try {
    in_transaction(question);
    outages_.erase(node);
    return true;
  } catch (const Error& error) {
    Outage& outage = outages_[node];
    outage.error = error;
    // A node that is silent takes seconds to fail, which the other tables must not lose again and again.
    const auto now = Clock::now();
    outage.retry_at = now + core::retry_delay(outage.failures++, false) + 4 * (now - start);
    return false;
  }
}

bool Neighbours::draw_spare() {
  if (Clock::now() < next_draw_) return false;
  const Scoped patience_ms{LockTimeout, 1000};
  bool exists = false;
  bool drawn = false;
  try {
    in_transaction([&] {
      exists = spare_nodes.exist();
      drawn = exists && spare_nodes.draw();
    });
  } catch (const Error& error) {
    drawn = false;
    const Error failure = Error{error}.context("drawing in a spare node");
    call([&] { failure.report(WARNING); });
  }
  // The table splits among the present nodes meanwhile.
  if (exists && !drawn) next_draw_ = Clock::now() + 10s;
  return drawn;
}

}  // namespace spindle::pg
