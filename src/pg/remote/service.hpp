// The one way in which sites work for each other.
//
// A service is a named function from bytes to bytes. The origin of a transaction calls it at a node, where a
// participant backend runs it as the caller's role, inside that node's part of the transaction:
//
//   const Service kCountRows{"growth.count_rows", [](core::Reader& request, core::Writer& reply) { ... }};
//   auto rows = core::decode<int64_t>(kCountRows.call(node, core::encode(RelationName::of(relid))));
//
// Savepoints, cancel, lock_timeout, errors and the atomic commit follow by themselves. A participant sees only the
// rows stored at its site, propagates no DDL, and never calls another node. A call to this node runs in place.
#pragma once

#include "core/base/wire.hpp"
#include "pg/base/sql.hpp"
#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

struct Exchange;

// The answer to a request that is under way. Dropping it drops the answer, but not a failure: that fails the commit.
class Reply {
 public:
  explicit Reply(std::shared_ptr<Exchange> exchange) : exchange_(std::move(exchange)) {}

  // Waits, and throws what the service threw. The bytes live as long as this object.
  [[nodiscard]] std::string_view get() const;
  void wait() const { (void)get(); }
  // Gives the client the notices that the service raised. Most repeat the origin's own, and are dropped.
  void pass_on_notices() const;

 private:
  std::shared_ptr<Exchange> exchange_;
};

// Whether the participant's transaction stays open after a request that wrote nothing, and so keeps its locks
// and snapshots. One that does not needs no message at commit.
enum class Stay : uint8_t { kNo, kYes };

class Service {
 public:
  using Handler = void (*)(core::Reader& request, core::Writer& reply);

  // Declared at namespace scope. Handlers find an active snapshot.
  Service(std::string_view name, Handler handler) noexcept;
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  // Returns without waiting, so that nodes work at the same time. A node serves its requests in order.
  [[nodiscard]] Reply send(NodeId node, std::string_view request, Stay stay = Stay::kYes) const;
  // For work that was gathered at an outer savepoint level, and must survive the rollback of this one.
  [[nodiscard]] Reply send_for_level(NodeId node, std::string_view request, int level) const;
  // For a service that may commit_after_request(), when the transaction has done nothing else. Waits.
  [[nodiscard]] Reply send_to_commit(NodeId node, std::string_view request) const;
  std::string call(NodeId node, std::string_view request, Stay stay = Stay::kYes) const;
  // At all these nodes at once. The replies are in the same order.
  std::vector<std::string> call_each(std::span<const NodeId> nodes, std::string_view request,
                                     Stay stay = Stay::kYes) const;

  // Needs no answer, so it rides with the next message to another node, and is dropped if the transaction ends
  // first. Touches only the C++ heap: a destructor may use it.
  void post(NodeId node, std::string_view request) const;

  // At another node, apart from any transaction: also while this one fails, or once it has ended. The handler finds
  // no snapshot, and may run a transaction of its own only in that last case. See Link::connect.
  [[nodiscard]] Reply send_aside(NodeId node, std::string_view request) const;

  // Throws if no service has that id.
  static Handler find(uint32_t id);

 private:
  [[nodiscard]] Reply run_in_place(std::string_view request) const;

  uint32_t id_;
  Handler handler_;
};

// Whether this backend works for another site's transaction.
bool is_participant();

// Whether this transaction has written or locked rows at the node, by its answers so far.
bool has_written_at(NodeId node);

// Overrides Stay::kNo, for a handler that leaves something for a later request.
void stay_in_transaction();

// For a handler that was told that its work is the whole transaction. A failure to commit becomes its answer.
void commit_after_request();

// run_sql_as_site at any node, as part of this transaction.
TextRows run_sql_at(NodeId node, const std::string& sql, const TextRow& parameters = {});

// Brings this backend's command counter up to the participants'. Needed after they ran SQL that wrote rows of a
// scalable table, a rewrite for instance, or this transaction's next statements would not see those rows.
void catch_up_command_counter();

}  // namespace spindle::pg
