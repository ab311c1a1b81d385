// A transaction at its origin: it routes statements by its image, and ends as the real coordinator says.
#pragma once

#include "core/commit/coordinator.hpp"
#include "link.hpp"

namespace spindle::core::simulation {

class Transaction {
 public:
  using Body = Task (*)(Transaction&);

  Transaction(World& in, Site& at) : world(in), origin(at), id(in.history.begin()) {}

  // Commits, unless the body throws Failure.
  Task run(Body body);

  // For REPEATABLE READ and SERIALIZABLE, before any statement.
  Task fix_snapshot(bool serializable);
  // Reads come before updates, and each key is updated at most once.
  Task read(KeyRange range);
  Task update(int key);

  // Sends a request and waits for it. The result is in `answer`.
  Task call(NodeId node, Request request);

  World& world;
  Site& origin;
  const TransactionId id;
  Answer answer;

 private:
  struct Sent {
    NodeId node;
    const Exchange* exchange;
  };

  Link& link(NodeId node);
  Participant& here() { return link(origin.id).participant(); }
  std::vector<NodeId> others(bool only_writers);

  Task agree_on_time(std::vector<NodeId> nodes);
  Task ask_clocks(std::vector<NodeId> nodes, bool& any_prepared);
  Task dispatch(Scan& scan, std::vector<Row>& rows);
  Task attempt(const Placement& layout, Scan scan, std::vector<Row>& rows, std::optional<Placement>& correction);

  Task commit();
  Task conclude(bool committed);
  void feed(const Coordinator::Event& event);
  void perform(const Coordinator::StampLocalCommit& stamp);
  void perform(const Coordinator::CommitAlone& commit);
  void perform(const Coordinator::SendPrepare& prepare);
  void perform(const Coordinator::WriteDecision& decision);
  void perform(const Coordinator::SendFinish& finish);
  void perform(const Coordinator::Dismiss& dismiss);
  void send(NodeId node, Request request);

  std::map<NodeId, Link> links_;
  bool repeatable_ = false;
  std::optional<Footprint> footprint_;
  Timestamp time_ = 0;
  Transactions owed_;

  Coordinator coordinator_;
  GlobalId global_id_;
  std::vector<Sent> sent_;
  bool left_to_writer_ = false;
};

}  // namespace spindle::core::simulation
