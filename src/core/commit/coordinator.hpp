// What an origin does to end one transaction at every site. With two writers:
//
//   CommitRequested   ->  SendPrepare to each
//   Prepared, by all  ->  WriteDecision
//   DecisionWritten       (the origin commits, which makes the decision durable)
//   Ended             ->  SendFinish to each
//
// A refusal, a lost connection or a timeout is no event of its own: it aborts the origin, which ends in Ended.
// Nothing here survives a crash, and nothing is sent twice. What is left prepared is for Recovery.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "core/base/ids.hpp"
#include "core/snapshot/clock.hpp"

namespace spindle::core {

class Coordinator {
 public:
  struct CommitRequested {
    std::vector<NodeId> writers;  // Other than the origin.
    bool wrote_here = false;
  };
  struct Prepared {
    NodeId node;
  };
  struct DecisionWritten {
    Timestamp time;
  };
  // The origin's own transaction has committed or aborted for good. May come in any state.
  struct Ended {
    bool committed = false;
    std::vector<NodeId> participants;  // Readers too.
    bool left_to_client = false;       // It has not ended after all: its client has prepared it, and ends it later.
  };
  using Event = std::variant<CommitRequested, Prepared, DecisionWritten, Ended>;

  // Take a timestamp for a commit that concerns the origin alone.
  struct StampLocalCommit {};
  // Have the only writer commit, and wait for it.
  struct CommitAlone {
    NodeId node;
  };
  struct SendPrepare {
    NodeId node;
  };
  // Take a timestamp, which the votes have made later than each prepare, and write it in the origin's transaction.
  struct WriteDecision {
    std::vector<NodeId> participants;
  };
  struct SendFinish {
    NodeId node;
    std::optional<Timestamp> commit_time;  // Without one, roll back.
  };
  // End whatever a participant that was not asked to prepare still has open.
  struct Dismiss {
    NodeId node;
    bool committed;
  };
  using Action = std::variant<StampLocalCommit, CommitAlone, SendPrepare, WriteDecision, SendFinish, Dismiss>;

  // Late and repeated votes are ignored. After Ended, it is ready for the next transaction.
  [[nodiscard]] std::vector<Action> step(const Event& event);

 private:
  std::vector<Action> on(const CommitRequested& request);
  std::vector<Action> on(const Prepared& vote);
  std::vector<Action> on(const DecisionWritten& decision);
  std::vector<Action> on(const Ended& end);

  std::vector<NodeId> asked_;
  std::vector<NodeId> yet_to_vote_;
  std::optional<Timestamp> commit_time_;
};

}  // namespace spindle::core
