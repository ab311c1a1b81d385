// Takes one transaction's notifications to the other nodes.
#pragma once

#include "pg/catalog/nodes.hpp"
#include "pg/notify/notifications.hpp"

namespace spindle::pg {

class Delivery {
 public:
  explicit Delivery(const std::vector<Notification>& notifications);

  // Just before the commit: waits until the deliveries of earlier commits are done.
  void take_turn();
  // After the transaction, whatever became of it or of take_turn().
  void finish(bool committed) const;

 private:
  void send() const;

  std::string request_;
  NodeId origin_ = this_node();
  std::vector<NodeId> nodes_;
  std::optional<NodeId> turn_from_;
};

}  // namespace spindle::pg
