#include "pg/remote/connection.hpp"

#include <poll.h>

#include <array>

#include "pg/base/handles.hpp"
#include "pg/compat.hpp"

extern "C" {
#include "mb/pg_wchar.h"
#include "utils/wait_event.h"
}

namespace spindle::pg {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr milliseconds kConnectTimeout{4000};
// A busy node and a frozen one are equally silent. After this long, a second connection tells them apart.
constexpr milliseconds kSilenceBeforeCheck{2000};

constexpr int kSocketPosition = 2;

std::string first_line(std::string_view text) { return std::string{text.substr(0, text.find('\n'))}; }

std::string field_of(const PGresult* result, int code) {
  const char* value = PQresultErrorField(result, code);
  return value != nullptr ? value : "";
}

Error message_of(const PGresult* result) {
  std::string state = field_of(result, PG_DIAG_SQLSTATE);
  state.resize(5, '0');
  return Error{MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]),
               field_of(result, PG_DIAG_MESSAGE_PRIMARY)}
      .detail(field_of(result, PG_DIAG_MESSAGE_DETAIL))
      .hint(field_of(result, PG_DIAG_MESSAGE_HINT));
}

void keep_notice(void* notices, const PGresult* result) noexcept {
  static constexpr auto kLevels = std::to_array<std::pair<std::string_view, int>>(
      {{"DEBUG", DEBUG1}, {"LOG", LOG}, {"INFO", INFO}, {"NOTICE", NOTICE}, {"WARNING", WARNING}});
  try {
    const auto* level = std::ranges::find(kLevels, field_of(result, PG_DIAG_SEVERITY_NONLOCALIZED),
                                          &std::pair<std::string_view, int>::first);
    if (level == kLevels.end()) return;
    static_cast<std::vector<Notice>*>(notices)->push_back(
        {level->second, message_of(result).context(field_of(result, PG_DIAG_CONTEXT))});
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): nothing may unwind through libpq.
  }
}

}  // namespace

Error unreachable(const std::string& node_name, const std::string& cause) {
  return Error{ERRCODE_CONNECTION_FAILURE, fmt::format("node \"{}\" is not reachable", node_name)}.hint(
      fmt::format("Check that it is running. The connection reported: {}", cause));
}

Error unknown_outcome(const Error& cause) {
  return Error{ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN, "the outcome of the commit is unknown"}.detail(
      fmt::format("While it committed, {}.", cause.what()));
}

Connection::Handle Connection::start_connecting(const Address& address) {
  // The first dbname is the URL. Keywords before it are defaults, and those after it override it unless empty.
  static constexpr std::array<const char*, 10> kKeywords{"fallback_application_name",
                                                         "keepalives_idle",
                                                         "keepalives_interval",
                                                         "tcp_user_timeout",
                                                         "gssencmode",
                                                         "dbname",
                                                         "dbname",
                                                         "client_encoding",
                                                         "options",
                                                         nullptr};
  const std::array<const char*, kKeywords.size()> values{"spindle",
                                                         "5",
                                                         "2",
                                                         "15000",
                                                         "disable",
                                                         address.url.c_str(),
                                                         address.database.c_str(),
                                                         GetDatabaseEncodingName(),
                                                         address.options.c_str(),
                                                         nullptr};
  Handle handle{PQconnectStartParams(kKeywords.data(), values.data(), 1), PQfinish};
  if (!handle) throw std::bad_alloc{};
  return handle;
}

Connection::Connection(Address address)
    : address_(std::move(address)),
      connection_(connect_until([](PGconn*, PostgresPollingStatusType status) { return status == PGRES_POLLING_OK; })),
      events_(nullptr, FreeWaitEventSet) {
  if (!connection_) throw unreachable(address_.node_name, "timeout expired");
  if (PQstatus(get()) != CONNECTION_OK || PQsetnonblocking(get(), 1) != 0) throw broken();
  // The origin runs the same statement and gives the client its notices.
  PQsetNoticeReceiver(
      get(), [](void*, const PGresult*) {}, nullptr);
  events_.reset(call([] { return compat::create_lasting_wait_event_set(3); }));
  call([this] {
    AddWaitEventToSet(events_.get(), WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, nullptr);
    AddWaitEventToSet(events_.get(), WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, nullptr, nullptr);
    AddWaitEventToSet(events_.get(), WL_SOCKET_READABLE, PQsocket(get()), nullptr, nullptr);
  });
}

Connection::~Connection() = default;

Connection::Handle Connection::connect_until(bool (*done)(PGconn*, PostgresPollingStatusType)) const {
  Handle handle = start_connecting(address_);
  const auto deadline = Clock::now() + kConnectTimeout;
  PostgresPollingStatusType status = PGRES_POLLING_WRITING;
  while (PQstatus(handle.get()) != CONNECTION_BAD && !done(handle.get(), status)) {
    const auto left = std::chrono::duration_cast<milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return {nullptr, PQfinish};
    const int socket_event = status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;
    const int happened = call([&] {
      return WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | WL_TIMEOUT | socket_event,
                               PQsocket(handle.get()), left, PG_WAIT_EXTENSION);
    });
    ResetLatch(MyLatch);
    check_for_interrupts();
    if ((happened & socket_event) != 0) status = PQconnectPoll(handle.get());
  }
  return handle;
}

void Connection::check_node_answers() const {
  // Any answer will do, a refusal too: if the server is gone, our own connection is about to say so.
  const auto answered = [](PGconn* probe, PostgresPollingStatusType status) {
    return status == PGRES_POLLING_OK || PQconnectionUsedPassword(probe) != 0;
  };
  if (!connect_until(answered)) throw unreachable(address_.node_name, "it has stopped answering");
}

bool Connection::hung_up() const {
  pollfd socket{PQsocket(get()), POLLRDHUP, 0};
  return closed() || ::poll(&socket, 1, 0) > 0;
}

Error Connection::broken() const {
  const std::string cause = first_line(PQerrorMessage(get()));
  return unreachable(address_.node_name, cause.empty() ? "the server closed the connection" : cause);
}

void Connection::wait(bool for_writing, milliseconds timeout) {
  WaitEvent event{};
  const int happened = call([&] {
    if (std::exchange(awaits_writable_, for_writing) != for_writing) {
      ModifyWaitEvent(events_.get(), kSocketPosition, WL_SOCKET_READABLE | (for_writing ? WL_SOCKET_WRITEABLE : 0),
                      nullptr);
    }
    return WaitEventSetWait(events_.get(), timeout.count(), &event, 1, PG_WAIT_EXTENSION);
  });
  if (happened == 0) {
    silence_ += timeout;
    if (silence_ < kSilenceBeforeCheck) return;
    silence_ = {};
    check_node_answers();
  } else if ((event.events & WL_LATCH_SET) != 0) {
    ResetLatch(MyLatch);
  } else {
    silence_ = {};
    if (PQconsumeInput(get()) == 0) throw broken();
  }
  check_for_interrupts();
}

void Connection::flush() {
  while (const int unsent = PQflush(get())) {
    if (unsent < 0) throw broken();
    wait(true, std::chrono::seconds{1});
  }
}

void Connection::receive(milliseconds timeout) { wait(false, timeout); }

Connection::Result Connection::next_result() {
  while (PQisBusy(get()) != 0) receive();
  return {PQgetResult(get()), PQclear};
}

Error Connection::error_of(const PGresult* result) const {
  if (field_of(result, PG_DIAG_SQLSTATE).size() != 5) return broken();
  return message_of(result).context(fmt::format("at node \"{}\"", address_.node_name));
}

TextRows Connection::query(const std::string& sql, const TextRow& parameters) {
  std::vector<const char*> values;
  for (const auto& parameter : parameters) values.push_back(parameter ? parameter->c_str() : nullptr);
  const int sent = values.empty() ? PQsendQuery(get(), sql.c_str())
                                  : PQsendQueryParams(get(), sql.c_str(), static_cast<int>(values.size()), nullptr,
                                                      values.data(), nullptr, nullptr, 0);
  if (sent == 0) throw broken();
  Result last{nullptr, PQclear};
  try {
    flush();
    while (Result result = next_result()) {
      if (!last || PQresultStatus(last.get()) != PGRES_FATAL_ERROR) last = std::move(result);
    }
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) cancel();
    throw;
  }
  if (PQresultStatus(last.get()) == PGRES_FATAL_ERROR) throw error_of(last.get());

  TextRows rows(PQntuples(last.get()));
  for (int row = 0; row < PQntuples(last.get()); ++row) {
    for (int column = 0; column < PQnfields(last.get()); ++column) {
      auto& value = rows[row].emplace_back();
      if (PQgetisnull(last.get(), row, column) == 0) value = PQgetvalue(last.get(), row, column);
    }
  }
  return rows;
}

void Connection::start_stream(const std::string& sql) {
  if (PQsendQuery(get(), sql.c_str()) == 0) throw broken();
  flush();
  const Result result = next_result();
  PQsetNoticeReceiver(get(), keep_notice, &notices_);
  if (PQresultStatus(result.get()) == PGRES_COPY_BOTH) return;
  throw unreachable(address_.node_name, "the server there does not serve other sites");
}

int Connection::next_frame(char** frame) {
  const int size = PQgetCopyData(get(), frame, 1);
  if (size < 0) {
    stream_ended_ = true;
    PQisBusy(get());  // Parses the server's last words.
    throw broken();
  }
  answered_before_ = answered_before_ || size > 0;
  return size;
}

void Connection::cancel() {
  // PQcancel blocks until the server answers, so first see that it does.
  try {
    // The server signals a cancel twice, and the second must not stop us from passing on the first.
    const Scoped no_cancel{QueryCancelHoldoffCount, 1};
    check_node_answers();
    QueryCancelPending = false;
  } catch (const Error&) {
    return;
  }
  const std::unique_ptr<PGcancel, void (*)(PGcancel*)> request{PQgetCancel(get()), PQfreeCancel};
  std::array<char, 256> ignored{};
  if (request) PQcancel(request.get(), ignored.data(), ignored.size());
}

}  // namespace spindle::pg
