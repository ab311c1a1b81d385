// Everything in one run, and what must hold of it between any two steps.
#pragma once

#include "simulation.hpp"
#include "site.hpp"

namespace spindle::core::simulation {

inline constexpr NodeId kHome{0};
// How long anyone waits for a lock or a transaction in doubt. It also ends deadlocks.
inline constexpr Timestamp kPatience = 6 * kMillisecond;

// Percentages of messages.
struct Weather {
  int64_t lost = 0;
  int64_t late = 0;
  int64_t repeated = 0;
};

struct World {
  World(uint64_t seed, Options chosen);
  ~World();

  Site& site(NodeId node) { return sites[static_cast<size_t>(node)]; }
  [[nodiscard]] std::vector<NodeId> nodes() const;
  NodeId any_node() { return static_cast<NodeId>(scheduler.between(0, std::ssize(sites) - 1)); }

  // Once all that is decided is finished, each row must be at its node, once, with every committed write.
  void check_durable_state();
  void check_nothing_is_left() const;

  Options options;
  Scheduler scheduler;
  std::deque<Site> sites;
  History history;
  Weather weather;
  Tally tally;

 private:
  void check_part(const Part& part) const;

  uint64_t checked_changes_ = 0;
};

}  // namespace spindle::core::simulation
