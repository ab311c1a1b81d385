#include "pg/remote/link.hpp"

#include <map>

#include "pg/base/handles.hpp"
#include "pg/history/clock.hpp"
#include "pg/remote/origins.hpp"
#include "pg/remote/silence.hpp"

extern "C" {
#include "commands/dbcommands.h"
#include "storage/proc.h"
}

namespace spindle::pg {
namespace {

using protocol::Verb;
using std::chrono::milliseconds;

// The origin applies the user's limits and modes, and notices on behalf of the user's client. A participant whose
// origin has fallen silent ends, and so frees its locks, only after that origin has given the connection up.
constexpr const char* kParticipantOptions =
    "-c sd.participant=on -c sd.local_only=on -c sd.propagate_ddl=off -c statement_timeout=0 "
    "-c default_transaction_isolation=read\\ committed -c default_transaction_read_only=off "
    "-c client_min_messages=error -c client_connection_check_interval=2000 "
    "-c tcp_keepalives_idle=15 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=4";

// Leaked: at exit the kernel closes the sockets, and static destructors would run after PostgreSQL's memory is gone.
auto& links = *new std::map<NodeId, Link>;
std::vector<Link*> used_links;

}  // namespace

std::string_view Exchange::result() {
  if (link != nullptr) link->wait_for(*this);
  if (error) throw Error{*error};
  return payload;
}

Link& Link::to(NodeId node) { return links.try_emplace(node, node).first->second; }

std::span<Link* const> Link::in_use() { return used_links; }

void Link::end_transaction() {
  for (Link* link : used_links) {
    if (!link->under_way_.empty()) link->disconnect({ERRCODE_CONNECTION_FAILURE, "the transaction has ended"});
    link->used_ = false;
    link->last_answer_ = {};
    link->failure_.reset();
    link->posts_.clear();
  }
  used_links.clear();
}

void Link::connect() {
  if (IsTransactionState()) {
    const NodeEntry entry = node_entry(node_);
    address_ = {entry.name, entry.url, pg::call([] { return get_database_name(MyDatabaseId); }), kParticipantOptions};
  }
  ++connections_made_;
  sent_settings_.reset();
  const auto start = std::chrono::steady_clock::now();
  try {
    connection_.emplace(address_);
    connection_->start_stream("SELECT 'serving another site'");
  } catch (const Error& error) {
    const bool timed_out = std::chrono::steady_clock::now() - start > std::chrono::seconds{1};
    if (timed_out && error.sqlstate() == ERRCODE_CONNECTION_FAILURE) note_silence(node_);
    connection_.reset();
    throw;
  }
}

uint64_t Link::participant_serial() const { return connected() && !connection_->hung_up() ? connections_made_ : 0; }

void Link::fail(int level, const Error& error) {
  if (!failure_ || level < failure_->level) failure_ = {level, error};
}

void Link::disconnect(const Error& reason) noexcept {
  if (last_answer_.in_transaction || std::ranges::any_of(under_way_, &Exchange::may_stay)) fail(first_level_, reason);
  for (const auto& exchange : std::exchange(under_way_, {})) {
    exchange->link = nullptr;
    exchange->error = reason;
  }
  connection_.reset();
  posts_.clear();
  unconfirmed_.clear();
  last_answer_ = {};
}

template <class F>
void Link::guarded(F operation) {
  try {
    try {
      operation();
    } catch (const Error& error) {
      if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE || unconfirmed_.empty() || !connection_->closed()) throw;
      const auto frames = std::exchange(unconfirmed_, {});
      connect();
      for (const Frame& frame : frames) put(frame);
      connection_->flush();
    }
  } catch (const Error& error) {
    const bool lost = error.sqlstate() == ERRCODE_CONNECTION_FAILURE;
    if (lost && connected() && !connection_->closed()) note_silence(node_);
    if (lost || !connected()) disconnect(error);
    throw;
  }
}

void Link::put(std::string_view frame) {
  if (frame.size() >= MaxAllocSize - 8) {
    throw Error{ERRCODE_PROGRAM_LIMIT_EXCEEDED, "a row of 1 GB or more cannot be sent to another node"};
  }
  if (PQputCopyData(connection_->get(), frame.data(), static_cast<int>(frame.size())) != 1) throw connection_->broken();
}

void Link::put(const Frame& frame) {
  if (frame.settings && frame.settings != sent_settings_) {
    put(core::encode(Verb::kSettings).append(*frame.settings));
    sent_settings_ = frame.settings;
  }
  put(frame.bytes);
}

std::shared_ptr<Exchange> Link::send(Frame frame, int level) {
  auto exchange = std::make_shared<Exchange>();
  exchange->link = this;
  exchange->level = level;
  const bool may_be_stale = !unconfirmed_.empty() || (!in_transaction() && connection_->answered_before());
  under_way_.push_back(exchange);
  const Frame& kept = may_be_stale ? unconfirmed_.emplace_back(std::move(frame)) : frame;
  guarded([&] {
    for (const std::string& post : std::exchange(posts_, {})) put(post);
    put(kept);
    connection_->flush();
  });
  return exchange;
}

std::shared_ptr<Exchange> Link::call(uint32_t service, std::string_view request, bool stay, int level) {
  if (failure_) throw Error{failure_->error};
  if (!connected()) connect();
  if (!std::exchange(used_, true)) used_links.push_back(this);
  if (!in_transaction()) {
    nesting_ = {};
    first_level_ = level;
  }
  first_level_ = std::min(first_level_, level);
  const char* role = pg::call([] { return GetUserNameFromId(GetUserId(), false); });
  const protocol::Call header{service, {nesting_.floor, level},         GetCurrentCommandId(false), stay,
                              role,    origin_of(*MyProc, this_node()), is_retrying(*MyProc),       read_clock()};
  CallerSettings settings = caller_settings();
  nesting_ = {level, level};
  core::Writer frame;
  frame.reserve(request.size() + 64);
  frame.put(Verb::kCall, header).append(request);
  pfree(const_cast<char*>(role));
  auto exchange = send({frame.take(), std::move(settings)}, level);
  exchange->may_stay = stay;
  return exchange;
}

std::shared_ptr<Exchange> Link::call_to_commit(uint32_t service, std::string_view request) {
  // It must not be sent twice, so a connection that ended while it lay idle is replaced beforehand.
  if (connected() && connection_->hung_up()) disconnect(connection_->broken());
  auto exchange = call(service, request, true, 1);
  unconfirmed_.clear();
  try {
    wait_for(*exchange);
  } catch (const Error& error) {
    const Scoped no_second_cancel{QueryCancelHoldoffCount, 1};
    abandon_requests(1);
    if (!connected()) throw unknown_outcome(error);
    if (exchange->error || in_transaction()) throw;
    // The cancel came too late.
  }
  return exchange;
}

void Link::post(uint32_t service, std::string_view request) {
  if (in_transaction()) posts_.push_back(core::encode(Verb::kPost, service).append(request));
}

std::shared_ptr<Exchange> Link::aside(uint32_t service, std::string_view request) {
  auto exchange = send({core::encode(Verb::kAside, service).append(request)}, 1);
  exchange->may_stay = false;
  exchange->aside = true;
  return exchange;
}

std::shared_ptr<Exchange> Link::command(Verb verb, std::string_view argument) {
  if (!connected()) throw Error{ERRCODE_CONNECTION_FAILURE, "the connection to a participant was lost"};
  auto exchange = send({core::encode(verb).append(argument)}, 1);
  unconfirmed_.clear();  // It concerns this participant's transaction, and would mean nothing to another.
  return exchange;
}

void Link::release() {
  guarded([this] {
    put(core::encode(Verb::kRelease));
    connection_->flush();
  });
  last_answer_ = {};
}

bool Link::take_answer() {
  char* frame = nullptr;
  const int size = connection_->next_frame(&frame);
  if (size == 0) return false;
  unconfirmed_.clear();
  const auto exchange = std::move(under_way_.front());
  under_way_.pop_front();
  exchange->link = nullptr;
  exchange->frame.reset(frame);
  exchange->notices = connection_->take_notices();
  core::Reader in{{frame, static_cast<size_t>(size)}};
  last_answer_ = in.get<protocol::Answer>();
  exchange->payload = in.rest();
  if (!last_answer_.succeeded) {
    exchange->error = in.get<Error>().context(fmt::format("at node \"{}\"", connection_->address().node_name));
    if (!exchange->aside) fail(exchange->level, *exchange->error);
  }
  note_sign_of_life(node_);
  observe_time(last_answer_.clock);
  return true;
}

// The transaction keeps its other locks until it hears that it was a victim, and they could make another one.
void Link::heed_deadlock() {
  const bool had_failed = failure_.has_value();
  try {
    guarded([this] {
      connection_->receive({});
      while (!under_way_.empty() && take_answer()) {
      }
    });
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;  // That is for whoever awaits its answers.
  }
  if (!had_failed && failure_ && failure_->error.sqlstate() == ERRCODE_T_R_DEADLOCK_DETECTED) {
    throw Error{failure_->error};
  }
}

void Link::wait_for(const Exchange& exchange) {
  constexpr milliseconds kBetweenLooksAround{50};
  const auto also_works = [this](const Link* link) { return link != this && !link->under_way_.empty(); };
  const bool alone = std::ranges::none_of(used_links, also_works);
  auto next_look = std::chrono::steady_clock::now() + kBetweenLooksAround;
  while (exchange.link != nullptr) {
    guarded([&] {
      if (!take_answer()) alone ? connection_->receive() : connection_->receive(kBetweenLooksAround);
    });
    if (alone || exchange.link == nullptr || std::chrono::steady_clock::now() < next_look) continue;
    next_look = std::chrono::steady_clock::now() + kBetweenLooksAround;
    for (Link* link : used_links) {
      if (also_works(link)) link->heed_deadlock();
    }
  }
}

void Link::finish_requests() {
  if (!under_way_.empty()) wait_for(*std::shared_ptr{under_way_.back()});
  if (failure_) throw Error{failure_->error};
}

void Link::abandon_requests(int level) noexcept {
  constexpr milliseconds kPatience{20};
  constexpr int kMostWaits = 150;
  constexpr int kWaitsPerCancel = 25;  // A cancel that lands between two requests is ignored, so repeat it.
  unconfirmed_.clear();
  try {
    auto next_wait = std::chrono::steady_clock::now() + kPatience;
    for (int waits = 0; !under_way_.empty() && under_way_.back()->level >= level;) {
      if (take_answer()) continue;
      connection_->receive(kPatience);
      // A request of an outer level must be left to finish.
      if (std::chrono::steady_clock::now() < next_wait || under_way_.front()->level < level) continue;
      if (waits == kMostWaits) throw unreachable(connection_->address().node_name, "it does not heed a cancel");
      if (waits++ % kWaitsPerCancel == 0) connection_->cancel();
      next_wait = std::chrono::steady_clock::now() + kPatience;
    }
  } catch (...) {
    disconnect(Error::current());
  }
}

void Link::savepoint_released(int level) {
  const int outer = level - 1;
  nesting_.floor = std::min(nesting_.floor, outer);
  first_level_ = std::min(first_level_, outer);
  if (failure_) failure_->level = std::min(failure_->level, outer);
  for (const auto& exchange : under_way_) exchange->level = std::min(exchange->level, outer);
}

void Link::savepoint_rolled_back(int level) noexcept {
  abandon_requests(level);
  // Deeper savepoints that were released belong to this one, but only if the participant has entered this one.
  if (in_transaction() && nesting_.floor >= level) {
    try {
      nesting_ = {level - 1, level - 1};
      command(Verb::kRollbackTo, core::encode(nesting_))->result();
    } catch (...) {
      disconnect(Error::current());
    }
  }
  if (failure_ && failure_->level >= level) failure_.reset();
}

}  // namespace spindle::pg
