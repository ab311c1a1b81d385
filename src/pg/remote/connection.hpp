// A libpq connection whose every wait heeds cancel, statement_timeout and shutdown.
#pragma once

#include "pg/base/error.hpp"
#include "pg/base/sql.hpp"

extern "C" {
#include "libpq-fe.h"
}

namespace spindle::pg {

// Where to connect, and what to call it in errors.
struct Address {
  std::string node_name;
  std::string url;
  std::string database;      // Replaces the URL's, unless empty.
  std::string options = {};  // For the server: `-c name=value ...`.
};

// 08006, naming the node.
Error unreachable(const std::string& node_name, const std::string& cause);

// 08007, for a commit that was under way at another node.
Error unknown_outcome(const Error& cause);

struct Notice {
  int level = NOTICE;
  Error text;
};

class Connection {
 public:
  using Handle = std::unique_ptr<PGconn, void (*)(PGconn*)>;
  using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

  // For a caller that does its own polling.
  static Handle start_connecting(const Address& address);

  // Throws unreachable() within a few seconds.
  explicit Connection(Address address);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Runs SQL outside the distributed transaction, as the URL's role, and returns the last statement's rows.
  // Without parameters it may be several statements. An error keeps its SQLSTATE.
  TextRows query(const std::string& sql, const TextRow& parameters = {});

  // Sends a statement that answers by entering COPY BOTH mode.
  void start_stream(const std::string& sql);

  // In that mode: the size of the next message, which the caller frees with PQfreemem, or 0 if none has come.
  int next_frame(char** frame);

  // Those that came before that message, and after the one before.
  std::vector<Notice> take_notices() { return std::exchange(notices_, {}); }

  // Sends what is buffered, receiving meanwhile so that neither side can block the other.
  void flush();

  // Waits for at most `timeout`, and takes in what has come. Throws unreachable() if the connection breaks, or if it
  // stays silent and the node answers no other either.
  void receive(std::chrono::milliseconds timeout = std::chrono::seconds{1});

  // Asks the other side to stop its current work. Best effort.
  void cancel();

  [[nodiscard]] PGconn* get() const { return connection_.get(); }
  [[nodiscard]] const Address& address() const { return address_; }
  [[nodiscard]] bool answered_before() const { return answered_before_; }
  [[nodiscard]] bool closed() const { return stream_ended_ || PQstatus(get()) == CONNECTION_BAD; }
  // Whether the other side has closed, even if that has not been read yet.
  [[nodiscard]] bool hung_up() const;
  [[nodiscard]] Error broken() const;

 private:
  // Polls a new connection until `done` says so. Returns null if that takes too long.
  [[nodiscard]] Handle connect_until(bool (*done)(PGconn*, PostgresPollingStatusType)) const;
  void check_node_answers() const;
  void wait(bool for_writing, std::chrono::milliseconds timeout);
  Result next_result();
  [[nodiscard]] Error error_of(const PGresult* result) const;

  Address address_;
  Handle connection_;
  std::unique_ptr<WaitEventSet, void (*)(WaitEventSet*)> events_;  // Reused: making one costs four system calls.
  std::vector<Notice> notices_;
  bool awaits_writable_ = false;
  bool answered_before_ = false;
  bool stream_ended_ = false;
  std::chrono::milliseconds silence_{0};
};

}  // namespace spindle::pg
