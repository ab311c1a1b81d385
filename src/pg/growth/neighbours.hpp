// What the growth job knows of the nodes: which take segments, what has been written at each, and which are down.
// Everything but refresh() runs transactions of its own.
#pragma once

#include <map>

#include "core/growth/survey.hpp"
#include "pg/base/error.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/growth/tally.hpp"

namespace spindle::pg {

using Clock = std::chrono::steady_clock;

class Neighbours {
 public:
  // Inside a transaction. Returns whether the nodes or their roles have changed.
  bool refresh();

  [[nodiscard]] std::span<const NodeId> leaving() const { return leaving_; }
  // Without their loads, and taken to be reachable.
  [[nodiscard]] std::vector<core::Host> hosts() const;
  std::vector<core::Host> measured_hosts();

  // None if the node is down.
  std::optional<std::vector<core::Writes>> read_tallies(NodeId node, const std::vector<TallySlot>& slots);

  // Tries the nodes that were down, as far as their back-off allows. Returns whether one is up again.
  bool probe_outages();
  [[nodiscard]] bool is_down(NodeId node) const { return outages_.contains(node); }
  // Throws what the last attempt to reach the node did, if it failed.
  void require(NodeId node) const;
  // Lets the next question go to nodes that were down, however recently.
  void hope_again();

  // Returns whether a spare node has joined.
  bool draw_spare();

 private:
  struct Outage {
    Error error;
    int failures = 0;
    Clock::time_point retry_at;
  };

  struct Load {
    int64_t value = 0;
    Clock::time_point expires;
  };

  // Runs a transaction that needs the node, unless that has just failed. Returns whether it succeeded.
  bool ask(NodeId node, const std::function<void()>& question);

  std::vector<NodeId> hosts_;
  std::vector<NodeId> leaving_;
  std::map<NodeId, Outage> outages_;
  std::map<NodeId, Load> loads_;
  Clock::time_point next_draw_;
};

}  // namespace spindle::pg
