#include "pg/deadlock/survey.hpp"

#include "pg/compat.hpp"

extern "C" {
#include "commands/dbcommands.h"
#include "utils/wait_event.h"
}

namespace spindle::pg {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr const char* kOptions = "-c sd.local_only=on -c default_transaction_isolation=read\\ committed";
constexpr std::chrono::steady_clock::duration kMostPatience = 3s;
// A connection that has been silent for this long is replaced.
constexpr auto kLongestSilence = 10s;

using Sockets = std::vector<std::pair<int, uint32_t>>;

// Whether one of the sockets became ready.
bool wait_for(const Sockets& sockets, milliseconds timeout) {
  const std::unique_ptr<WaitEventSet, void (*)(WaitEventSet*)> set{
      call([&] { return compat::create_lasting_wait_event_set(static_cast<int>(sockets.size()) + 2); }),
      FreeWaitEventSet};
  WaitEvent event{};
  call([&] {
    for (const auto& [socket, events] : sockets) AddWaitEventToSet(set.get(), events, socket, nullptr, nullptr);
    if (timeout > 0ms) AddWaitEventToSet(set.get(), WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, nullptr);
    AddWaitEventToSet(set.get(), WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, nullptr, nullptr);
    WaitEventSetWait(set.get(), timeout.count(), &event, 1, PG_WAIT_EXTENSION);
  });
  if ((event.events & WL_LATCH_SET) != 0) ResetLatch(MyLatch);
  check_for_interrupts();
  return (event.events & WL_SOCKET_MASK) != 0;
}

}  // namespace

Addresses other_nodes() {
  const char* database = call([] { return get_database_name(MyDatabaseId); });
  Addresses addresses;
  for (const NodeEntry& node : node_entries()) {
    if (node.id != this_node()) addresses[node.id] = {node.name, node.url, database, kOptions};
  }
  return addresses;
}

void Survey::Line::enter(State state) {
  state_ = state;
  since_ = Clock::now();
  if (state == State::kClosed) connection_.reset();
}

void Survey::Line::begin(const Address& address, Clock::duration patience) {
  answer_.reset();
  deadline_ = Clock::now() + patience;
  if (state_ == State::kAsked) state_ = State::kAskedEarlier;
  if (state_ == State::kIdle) deadline_ += std::min(2 * last_delay_, kMostPatience);
  if (state_ == State::kClosed || Clock::now() - since_ > kLongestSilence) {
    connection_ = Connection::start_connecting(address);
    connect_events_ = WL_SOCKET_WRITEABLE;
    enter(State::kConnecting);
  }
}

uint32_t Survey::Line::connect() {
  // libpq must not be polled before the socket is ready.
  if (PQstatus(connection_.get()) != CONNECTION_BAD && !wait_for({{socket(), connect_events_}}, 0ms)) {
    return connect_events_;
  }
  const PostgresPollingStatusType status = PQconnectPoll(connection_.get());
  if (status == PGRES_POLLING_READING) return connect_events_ = WL_SOCKET_READABLE;
  if (status == PGRES_POLLING_WRITING) return connect_events_ = WL_SOCKET_WRITEABLE;
  enter(status == PGRES_POLLING_OK && PQsetnonblocking(connection_.get(), 1) == 0 ? State::kIdle : State::kClosed);
  return 0;
}

void Survey::Line::send(const Question& question) {
  constexpr int kBinary = 1;
  const std::string_view argument = question.argument.value_or("");
  const char* value = argument.data();
  const int length = static_cast<int>(argument.size());
  const int sent = PQsendQueryParams(connection_.get(), question.sql, question.argument ? 1 : 0, nullptr, &value,
                                     &length, &kBinary, kBinary);
  enter(sent != 0 ? State::kAsked : State::kClosed);
}

uint32_t Survey::Line::receive() {
  PGconn* connection = connection_.get();
  const int unsent = PQflush(connection);
  for (bool healthy = unsent >= 0 && PQconsumeInput(connection) != 0; healthy;) {
    if (PQisBusy(connection) != 0) return WL_SOCKET_READABLE | (unsent > 0 ? WL_SOCKET_WRITEABLE : 0);
    const Connection::Result result{PQgetResult(connection), PQclear};
    if (!result) {
      last_delay_ = Clock::now() - since_;
      if (state_ == State::kAskedEarlier) deadline_ += std::min(2 * last_delay_, kMostPatience);
      enter(State::kIdle);
      return 0;
    }
    healthy = PQntuples(result.get()) == 1;
    if (healthy && state_ == State::kAsked) {
      answer_.emplace(PQgetvalue(result.get(), 0, 0), PQgetlength(result.get(), 0, 0));
    }
  }
  enter(State::kClosed);
  return 0;
}

uint32_t Survey::Line::advance(const Question& question) {
  uint32_t events = 0;
  while (events == 0 && state_ != State::kClosed && !(state_ == State::kIdle && answer_)) {
    if (state_ == State::kIdle) {
      send(question);
    } else {
      events = state_ == State::kConnecting ? connect() : receive();
    }
  }
  return Clock::now() < deadline_ ? events : 0;
}

std::map<NodeId, std::string> Survey::ask(const Addresses& nodes, milliseconds patience, const char* sql,
                                          std::optional<std::string_view> argument) {
  for (const auto& [node, address] : nodes) lines_[node].begin(address, patience);
  for (;;) {
    Sockets sockets;
    auto deadline = Clock::time_point::max();
    for (const auto& [node, address] : nodes) {
      Line& line = lines_[node];
      if (const uint32_t events = line.advance({sql, argument})) {
        sockets.emplace_back(line.socket(), events);
        deadline = std::min(deadline, line.deadline());
      }
    }
    if (sockets.empty()) break;
    wait_for(sockets, std::max(std::chrono::ceil<milliseconds>(deadline - Clock::now()), 1ms));
  }
  std::map<NodeId, std::string> answers;
  for (const auto& [node, address] : nodes) {
    if (auto answer = lines_[node].take_answer()) answers[node] = std::move(*answer);
  }
  return answers;
}

}  // namespace spindle::pg
