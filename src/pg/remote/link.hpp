// An origin's side of one participant: the connection, the requests under way, and its part in this transaction.
#pragma once

#include <deque>

#include "core/base/wire.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/remote/caller_settings.hpp"
#include "pg/remote/connection.hpp"
#include "pg/remote/protocol.hpp"

namespace spindle::pg {

class Link;

// One request and, in time, its answer.
struct Exchange {
  Link* link = nullptr;  // Null once answered.
  int level = 1;         // The savepoint level that a failure spoils.
  bool may_stay = true;
  bool aside = false;  // Its failure spoils nothing.
  std::optional<Error> error;
  std::vector<Notice> notices;
  std::string_view payload;
  std::string local_payload;
  std::unique_ptr<char, void (*)(void*)> frame{nullptr, PQfreemem};

  // Waits, and throws the error if there is one.
  std::string_view result();
};

class Link {
 public:
  // Links last as long as the backend.
  static Link& to(NodeId node);
  // Those that this transaction has used.
  static std::span<Link* const> in_use();
  static void end_transaction();

  // Calls see to this themselves. Outside a transaction, it goes to the address that it found within the last.
  void connect();

  // `level` is the savepoint level that the work belongs to.
  std::shared_ptr<Exchange> call(uint32_t service, std::string_view request, bool stay, int level);
  // For a service that may commit. Waits for the answer, and throws 08007 if that is lost.
  std::shared_ptr<Exchange> call_to_commit(uint32_t service, std::string_view request);
  void post(uint32_t service, std::string_view request);
  // The link must be connected.
  std::shared_ptr<Exchange> aside(uint32_t service, std::string_view request);
  std::shared_ptr<Exchange> command(protocol::Verb verb, std::string_view argument = {});
  void release();

  void wait_for(const Exchange& exchange);
  // Waits for every request, and throws if one failed and no rollback has undone that.
  void finish_requests();
  // Stops the requests of this level and deeper, and waits a short while for them. Disconnects if that fails.
  void abandon_requests(int level) noexcept;

  void savepoint_released(int level);
  void savepoint_rolled_back(int level) noexcept;

  void disconnect(const Error& reason) noexcept;

  [[nodiscard]] NodeId node() const { return node_; }
  [[nodiscard]] bool connected() const { return connection_.has_value(); }
  // Tells the backends apart that have served this link. 0 if the last has gone, which takes a system call to learn.
  [[nodiscard]] uint64_t participant_serial() const;
  // Whether the participant has, or may have, a transaction open.
  [[nodiscard]] bool in_transaction() const { return last_answer_.in_transaction || !under_way_.empty(); }
  [[nodiscard]] bool wrote() const { return last_answer_.wrote; }
  [[nodiscard]] CommandId command_counter() const { return last_answer_.command; }

  explicit Link(NodeId node) : node_(node) {}

 private:
  struct Failure {
    int level;
    Error error;
  };

  struct Frame {
    std::string bytes;
    CallerSettings settings = nullptr;  // What a call is to run under.
  };

  std::shared_ptr<Exchange> send(Frame frame, int level);
  void put(const Frame& frame);
  void put(std::string_view frame);
  bool take_answer();
  void heed_deadlock();
  // Runs an operation on the connection, and handles its loss.
  template <class F>
  void guarded(F operation);
  void fail(int level, const Error& error);

  NodeId node_;
  Address address_;
  std::optional<Connection> connection_;
  uint64_t connections_made_ = 0;
  CallerSettings sent_settings_;
  std::deque<std::shared_ptr<Exchange>> under_way_;
  std::vector<std::string> posts_;
  // What was sent on a connection that lay idle and has not answered since. The node may have restarted meanwhile,
  // and then these go again on a new one.
  std::vector<Frame> unconfirmed_;

  bool used_ = false;
  protocol::Answer last_answer_;
  protocol::Nesting nesting_;  // The participant's savepoints up to the floor are still the origin's.
  int first_level_ = 1;        // The outermost level at which the participant has worked.
  std::optional<Failure> failure_;
};

}  // namespace spindle::pg
