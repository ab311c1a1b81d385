// Puts one question to many nodes at once, outside any transaction, and makes do with the answers that come in time.
//
// A Service would not do: it waits for seconds before it gives a node up, and the other nodes' deadlocks cannot.
#pragma once

#include <map>

#include "pg/catalog/nodes.hpp"
#include "pg/remote/connection.hpp"

namespace spindle::pg {

using Addresses = std::map<NodeId, Address>;

// Needs a transaction.
Addresses other_nodes();

// Keeps its connections, also those that are not yet made, so that a slow node is heard the next time.
class Survey {
 public:
  // `sql` yields one value, and may take a bytea. The answers are in binary form, and none is older than this call.
  // A node that has proved slow, but alive, is given longer than `patience`.
  std::map<NodeId, std::string> ask(const Addresses& nodes, std::chrono::milliseconds patience, const char* sql,
                                    std::optional<std::string_view> argument = {});

  void hang_up() { lines_.clear(); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Question {
    const char* sql;
    std::optional<std::string_view> argument;
  };

  // One node's connection. It never blocks.
  class Line {
   public:
    void begin(const Address& address, Clock::duration patience);
    // Does what can be done now. Returns the socket events to wait for, or 0 if there is no more to wait for.
    uint32_t advance(const Question& question);

    [[nodiscard]] int socket() const { return PQsocket(connection_.get()); }
    [[nodiscard]] Clock::time_point deadline() const { return deadline_; }
    std::optional<std::string> take_answer() { return std::exchange(answer_, {}); }

   private:
    enum class State : uint8_t { kClosed, kConnecting, kIdle, kAsked, kAskedEarlier };

    uint32_t connect();
    void send(const Question& question);
    uint32_t receive();
    void enter(State state);

    Connection::Handle connection_{nullptr, PQfinish};
    State state_ = State::kClosed;
    uint32_t connect_events_ = 0;
    Clock::time_point since_;
    Clock::time_point deadline_;
    Clock::duration last_delay_{};
    std::optional<std::string> answer_;
  };

  std::map<NodeId, Line> lines_;
};

}  // namespace spindle::pg
