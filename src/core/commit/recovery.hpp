// How a site finishes the transactions that are in doubt there: it asks each one's origin, and does as told.
// It never decides by itself, however long an origin is silent.
#pragma once

#include <deque>
#include <variant>
#include <vector>

#include "core/commit/global_id.hpp"
#include "core/snapshot/clock.hpp"

namespace spindle::core {

enum class Outcome : uint8_t { kUndecided, kCommitted, kAborted };

// What an origin answers.
struct Verdict {
  Outcome outcome = Outcome::kUndecided;
  std::optional<Timestamp> commit_time;

  // `running` must be found out first: a transaction's decision appears as it stops running.
  static Verdict of(bool running, std::optional<Timestamp> decision);

  static auto fields(auto& self) { return std::tie(self.outcome, self.commit_time); }
};

// One round. Each action is answered by one event, and the round is over when no action follows.
class Recovery {
 public:
  struct Found {
    std::vector<std::string> gids;  // Users' own among them are left alone.
  };
  struct Answered {
    Verdict verdict;
  };
  struct Finished {};
  // The transaction is left for the next round, and so are all others of an origin that is silent.
  struct Failed {
    bool origin_silent;
  };
  using Event = std::variant<Found, Answered, Finished, Failed>;

  struct AskOrigin {
    GlobalId id;
  };
  struct Finish {
    GlobalId id;
    std::optional<Timestamp> commit_time;  // Without one, roll back.
  };
  using Action = std::variant<AskOrigin, Finish>;

  [[nodiscard]] std::optional<Action> step(const Event& event);

 private:
  std::optional<Action> ask_next();

  std::deque<GlobalId> waiting_;
  GlobalId current_;
};

}  // namespace spindle::core
