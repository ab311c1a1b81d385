#include "core/commit/recovery.hpp"

namespace spindle::core {

Verdict Verdict::of(bool running, std::optional<Timestamp> decision) {
  if (decision) return {Outcome::kCommitted, decision};
  return {running ? Outcome::kUndecided : Outcome::kAborted, std::nullopt};
}

std::optional<Recovery::Action> Recovery::step(const Event& event) {
  if (const auto* found = std::get_if<Found>(&event)) {
    for (const std::string& gid : found->gids) {
      if (const auto id = GlobalId::parse(gid)) waiting_.push_back(*id);
    }
  } else if (const auto* answer = std::get_if<Answered>(&event)) {
    if (answer->verdict.outcome != Outcome::kUndecided) return Finish{current_, answer->verdict.commit_time};
  } else if (const auto* failure = std::get_if<Failed>(&event); failure != nullptr && failure->origin_silent) {
    std::erase_if(waiting_, [this](const GlobalId& id) { return id.origin == current_.origin; });
  }
  return ask_next();
}

std::optional<Recovery::Action> Recovery::ask_next() {
  if (waiting_.empty()) return std::nullopt;
  current_ = waiting_.front();
  waiting_.pop_front();
  return AskOrigin{current_};
}

}  // namespace spindle::core
