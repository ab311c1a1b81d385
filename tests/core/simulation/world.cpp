#include "world.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace spindle::core::simulation {

World::World(uint64_t seed, Options chosen) : options(chosen), scheduler(seed) {
  const auto count = static_cast<uint32_t>(scheduler.between(2, 4));
  Placement placement = Placement::whole(TableId{1}, kHome, kKeys, {"key"});
  placement.segments.push_back({bound_at(kKeys / 2), NodeId{1}});
  placement.advance(placement.nodes());
  for (uint32_t node = 0; node < count; ++node) sites.emplace_back(scheduler, NodeId{node}, placement);
}

World::~World() {
  for (const Site& site : sites) scheduler.kill_processes_at(site.id);
}

std::vector<NodeId> World::nodes() const {
  std::vector<NodeId> ids(sites.size());
  std::ranges::transform(sites, ids.begin(), &Site::id);
  return ids;
}

void World::check_part(const Part& part) const {
  const auto decided = history.commit_time(part.transaction);
  if (part.state == State::kCommitted && part.commit_time != decided) {
    throw Violation{fmt::format("atomicity: a part of T{} has committed without such a decision", part.transaction)};
  }
  if (decided && part.state != State::kCommitted && part.state != State::kPrepared) {
    throw Violation{fmt::format("atomicity: T{} has committed without one of its parts", part.transaction)};
  }
}

void World::check_durable_state() {
  uint64_t changes = 0;
  for (const Site& site : sites) changes += site.state_changes;
  if (std::exchange(checked_changes_, changes) == changes) return;

  const Sees decided = [this](const Part& part) { return history.committed()[part.transaction]; };
  const Placement& placement = site(kHome).record(decided);
  std::vector<Row> rows;
  for (const Site& site : sites) {
    for (const Part& part : site.parts) {
      if (part.wrote) check_part(part);
    }
    for (const auto& versions : site.rows) {
      for (const auto& version : versions) {
        if (!is_visible(version, decided)) continue;
        const auto& [key, writers] = rows.emplace_back(version.value);
        if (placement.segments[segment_of(placement, key)].node != site.id) {
          throw Violation{fmt::format("rows: key {} is not where the placement has it", key)};
        }
        if (writers != history.committed_writers(key)) {
          throw Violation{fmt::format("durability: key {} has lost a committed write", key)};
        }
      }
    }
  }
  check_complete({}, rows);
}

void World::check_nothing_is_left() const {
  for (const Site& site : sites) {
    if (!site.in_progress.empty()) {
      throw Violation{fmt::format("progress: T{} never ends", site.in_progress.front()->transaction)};
    }
    if (!site.decisions.empty()) throw Violation{"progress: a decision is never forgotten"};
  }
}

}  // namespace spindle::core::simulation
