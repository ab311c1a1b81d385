#include "core/deadlock/wait_graph.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

namespace spindle::core {
namespace {

auto rank(const Wait& wait) {
  return std::tie(wait.retrying, wait.transaction.background, wait.since_us, wait.site, wait.pid);
}

enum class Reach : uint8_t { kOneSite, kAllSites };

// Grows wait by wait. It borrows them.
class Graph {
 public:
  void add(const Wait& wait) { waits_[wait.transaction].push_back(&wait); }

  // The shortest cycle through `start`, or an empty one.
  [[nodiscard]] Cycle cycle_through(const Wait& start, Reach reach) const {
    std::map<const Wait*, const Wait*> reached_from;
    for (std::deque queue{&start}; !queue.empty(); queue.pop_front()) {
      const Wait& wait = *queue.front();
      const auto depends_on = [&](const Wait& next) {
        return next.site == wait.site || (!wait.passing && reach == Reach::kAllSites);
      };
      for (const Blocker& blocker : wait.blockers) {
        if (blocker.transaction == start.transaction && depends_on(start)) return path_to(wait, reached_from);
        const auto theirs = waits_.find(blocker.transaction);
        if (theirs == waits_.end()) continue;
        for (const Wait* next : theirs->second) {
          if (depends_on(*next) && reached_from.emplace(next, &wait).second) queue.push_back(next);
        }
      }
    }
    return {};
  }

 private:
  static Cycle path_to(const Wait& last, const std::map<const Wait*, const Wait*>& reached_from) {
    Cycle path{last};
    for (auto step = reached_from.find(&last); step != reached_from.end(); step = reached_from.find(step->second)) {
      path.push_back(*step->second);
    }
    std::ranges::reverse(path);
    return path;
  }

  std::map<Origin, std::vector<const Wait*>> waits_;
};

// Replays the waits in order, without the victims', up to the first that closes a cycle across sites.
Cycle first_cycle(const std::vector<Wait>& waits, const std::set<Origin>& victims) {
  Graph graph;
  for (const Wait& wait : waits) {
    if (victims.contains(wait.transaction) || !graph.cycle_through(wait, Reach::kOneSite).empty()) continue;
    if (Cycle cycle = graph.cycle_through(wait, Reach::kAllSites); !cycle.empty()) return cycle;
    graph.add(wait);
  }
  return {};
}

}  // namespace

std::vector<Cycle> find_deadlocks(std::vector<Wait> waits) {
  std::ranges::sort(waits, {}, rank);
  std::set<Origin> victims;
  std::vector<Cycle> cycles;
  for (Cycle cycle; !(cycle = first_cycle(waits, victims)).empty();) {
    victims.insert(cycle.front().transaction);
    cycles.push_back(cycle);
  }
  // A later victim takes its earlier waits along. An earlier cycle that had one of them needs no victim of its own,
  // and whatever else that victim was part of is found by the next look.
  std::erase_if(cycles, [&](const Cycle& cycle) {
    return std::ranges::any_of(cycle, [&](const Wait& wait) {
      return wait.transaction != cycle.front().transaction && victims.contains(wait.transaction);
    });
  });
  return cycles;
}

std::vector<Wait> lasting_waits(const std::vector<Wait>& first, const std::vector<Wait>& second) {
  std::vector<Wait> lasting;
  for (const Wait& wait : second) {
    const auto earlier = std::ranges::find_if(
        first, [&](const Wait& other) { return rank(other) == rank(wait) && other.transaction == wait.transaction; });
    if (earlier == first.end()) continue;
    std::erase_if(lasting.emplace_back(wait).blockers,
                  [&](const Blocker& blocker) { return std::ranges::count(earlier->blockers, blocker) == 0; });
  }
  return lasting;
}

}  // namespace spindle::core
