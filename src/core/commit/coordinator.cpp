#include "core/commit/coordinator.hpp"

#include <algorithm>
#include <utility>

namespace spindle::core {

using Actions = std::vector<Coordinator::Action>;

Actions Coordinator::step(const Event& event) {
  return std::visit([this](const auto& which) { return on(which); }, event);
}

Actions Coordinator::on(const CommitRequested& request) {
  if (request.writers.empty()) return request.wrote_here ? Actions{StampLocalCommit{}} : Actions{};
  if (request.writers.size() == 1 && !request.wrote_here) return {CommitAlone{request.writers.front()}};
  asked_ = yet_to_vote_ = request.writers;
  Actions actions;
  for (const NodeId node : asked_) actions.emplace_back(SendPrepare{node});
  return actions;
}

Actions Coordinator::on(const Prepared& vote) {
  if (std::erase(yet_to_vote_, vote.node) == 0 || !yet_to_vote_.empty()) return {};
  return {WriteDecision{asked_}};
}

Actions Coordinator::on(const DecisionWritten& decision) {
  commit_time_ = decision.time;
  return {};
}

Actions Coordinator::on(const Ended& end) {
  const Coordinator ended = std::exchange(*this, {});
  Actions actions;
  for (const NodeId node : end.participants) {
    if (std::ranges::count(ended.asked_, node) > 0) {
      if (!end.left_to_client)
        actions.emplace_back(SendFinish{node, end.committed ? ended.commit_time_ : std::nullopt});
    } else {
      actions.emplace_back(Dismiss{node, end.committed});
    }
  }
  return actions;
}

}  // namespace spindle::core
