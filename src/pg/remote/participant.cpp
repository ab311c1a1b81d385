#include "pg/remote/participant.hpp"

#include "pg/base/faults.hpp"
#include "pg/base/handles.hpp"
#include "pg/base/settings.hpp"
#include "pg/history/ledger.hpp"
#include "pg/remote/caller_settings.hpp"
#include "pg/remote/origin_stream.hpp"
#include "pg/remote/origins.hpp"
#include "pg/remote/protocol.hpp"
#include "pg/remote/service.hpp"
#include "pg/remote/setting_hooks.hpp"
#include "pg/remote/silence.hpp"

extern "C" {
#include "commands/trigger.h"
#include "parser/analyze.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/portal.h"
}

namespace spindle::pg {
namespace {

using protocol::Verb;

bool staying = false;
bool commits_now = false;

// A user's function can leave code to run at commit, which the site must not run under its own role.
void end_callers_work() {
  call([] {
    while (IsSubTransaction()) ReleaseCurrentSubTransaction();
  });
  const ActingAs caller{GetOuterUserId()};
  const PassingSettings passing;
  call([] {
    AfterTriggerFireDeferred();
    PortalHashTableDeleteAll();
  });
}

// A node that was dropped while it was down may not know yet.
void check_origin_is_member() {
  if (is_scalable_database()) node_entry(origin_of(*MyProc, this_node()).node);
}

// The participant's part of one transaction after another.
class Participant {
 public:
  [[noreturn]] void serve();

 private:
  void perform(Verb verb, core::Reader& in, core::Writer& out);
  void perform_call(core::Reader& in, core::Writer& out);
  void begin();
  void commit();
  void commit_alone();
  void abort();
  void prepare(const std::string& gid, bool parks);
  void finish(std::optional<Timestamp> commit_time);
  void recover_from_error();
  [[nodiscard]] protocol::Answer answer(bool succeeded) const;

  bool open_ = false;
  NodeId origin_{};
  // After an error, requests that were already on their way are refused until the origin rolls back too.
  bool failed_ = false;
  std::string prepared_gid_;
  TransactionId prepared_xid_ = InvalidTransactionId;
  AdoptedSettings settings_;
  OwnedContext request_memory_;
};

void Participant::begin() {
  if (open_) return;
  call([] {
    SetCurrentStatementStartTimestamp();
    StartTransactionCommand();
  });
  open_ = true;
  prepared_xid_ = InvalidTransactionId;  // If it was parked, it is no longer ours to finish.
  staying = false;
}

void Participant::commit() {
  if (!open_) return;
  end_callers_work();
  call(CommitTransactionCommand);
  open_ = false;
}

void Participant::commit_alone() {
  check_origin_is_member();
  fault_point("participant.before_commit");
  commit();
}

void Participant::abort() {
  call(AbortOutOfAnyTransaction);
  open_ = false;
}

void Participant::prepare(const std::string& gid, bool parks) {
  check_origin_is_member();
  fault_point("participant.before_prepare");
  end_callers_work();
  const TransactionId xid = GetTopTransactionIdIfAny();
  call([&] {
    BeginTransactionBlock();
    CommitTransactionCommand();
    PrepareTransactionBlock(gid.c_str());
    CommitTransactionCommand();
  });
  open_ = false;
  prepared_gid_ = gid;
  prepared_xid_ = xid;
  if (parks) park(xid);
  fault_point("participant.after_prepare");
}

void Participant::finish(std::optional<Timestamp> commit_time) {
  const TransactionId xid = std::exchange(prepared_xid_, InvalidTransactionId);
  if (xid == InvalidTransactionId) return abort();  // It failed to prepare.
  fault_point("participant.before_finish");
  begin();
  finish_prepared(prepared_gid_, xid, commit_time);
  commit();
}

void Participant::perform_call(core::Reader& in, core::Writer& out) {
  const auto header = in.get<protocol::Call>();
  work_for(header.origin);
  origin_ = header.origin.node;
  set_retrying(header.retrying);
  note_sign_of_life(header.origin.node);
  observe_time(header.clock);
  begin();
  call([&] {
    while (GetCurrentTransactionNestLevel() > header.nesting.floor) ReleaseCurrentSubTransaction();
    while (GetCurrentTransactionNestLevel() < header.nesting.level) BeginInternalSubTransaction(nullptr);
  });
  advance_command_counter_to(header.command);
  staying = staying || header.stay;
  commits_now = false;
  {
    const Scoped memory{CurrentMemoryContext, request_memory_.get()};
    settings_.apply();
    const PassingSettings passing;
    const ActingAs caller{call([&] { return get_role_oid(pnstrdup(header.role.data(), header.role.size()), false); })};
    call([] { PushActiveSnapshot(GetTransactionSnapshot()); });
    Service::find(header.service)(in, out);
    PopActiveSnapshot();
  }
  if (commits_now) return commit_alone();
  if (!staying && GetTopTransactionIdIfAny() == InvalidTransactionId) commit();
}

void Participant::perform(Verb verb, core::Reader& in, core::Writer& out) {
  if (failed_ && (verb == Verb::kCall || verb == Verb::kCommit || verb == Verb::kPrepare)) {
    throw Error{ERRCODE_IN_FAILED_SQL_TRANSACTION, "an earlier request of this transaction failed"};
  }
  switch (verb) {
    case Verb::kCall:
      return perform_call(in, out);
    case Verb::kPost:
      if (open_) Service::find(in.get<uint32_t>())(in, out);
      return;
    case Verb::kAside: {
      const Scoped memory{CurrentMemoryContext, request_memory_.get()};
      return Service::find(in.get<uint32_t>())(in, out);
    }
    case Verb::kSettings:
      return settings_.receive(in.rest());
    case Verb::kRollbackTo:
      failed_ = false;
      return call([floor = in.get<protocol::Nesting>().floor] {
        while (GetCurrentTransactionNestLevel() > floor) RollbackAndReleaseCurrentSubTransaction();
      });
    case Verb::kRelease:
      return commit();
    case Verb::kCommit:
      observe_time(in.get<Timestamp>());
      return commit_alone();
    case Verb::kAbort:
      failed_ = false;
      return abort();
    case Verb::kPrepare: {
      const auto gid = in.get<std::string>();
      return prepare(gid, in.get<bool>());
    }
    case Verb::kFinishPrepared:
      failed_ = false;
      return finish(in.get<std::optional<Timestamp>>());
  }
  throw core::MalformedMessage{"unknown verb"};
}

void Participant::recover_from_error() {
  QueryCancelPending = false;
  if (IsSubTransaction()) {
    call(RollbackAndReleaseCurrentSubTransaction);
  } else {
    abort();
  }
}

protocol::Answer Participant::answer(bool succeeded) const {
  return {succeeded, open_ || failed_, open_ && GetTopTransactionIdIfAny() != InvalidTransactionId,
          open_ ? GetCurrentCommandId(false) : 0, read_clock()};
}

void Participant::serve() {
  abort();  // The statement that brought us here.
  OriginStream stream;
  core::Writer payload;
  for (;;) {
    core::Reader in{stream.receive(open_ ? std::optional{origin_} : std::nullopt)};
    const auto verb = in.get<Verb>();
    const bool answered = verb != Verb::kPost && verb != Verb::kRelease && verb != Verb::kSettings;
    bool succeeded = true;
    payload.clear();
    try {
      perform(verb, in, payload);
    } catch (...) {
      if (!answered) throw;  // Ending the connection is the only way to tell the origin.
      succeeded = false;
      payload.clear();
      payload.put(Error::current());
      if (!failed_ && verb != Verb::kAside) recover_from_error();
      failed_ = failed_ || verb == Verb::kCall;
    }
    if (answered) stream.send(core::encode(answer(succeeded)), payload.bytes());
    MemoryContextReset(request_memory_.get());
  }
}

post_parse_analyze_hook_type next_analyze_hook = nullptr;

// Takes over at the first statement. Here, unlike in a function, no portal is open and the transaction is ours to end.
void after_analysis(ParseState* parser, Query* query, JumbleState* jumble) {
  static bool serving = false;
  if (settings.participant && !std::exchange(serving, true)) {
    static Error fatal;
    try {
      (new Participant)->serve();
    } catch (...) {
      fatal = Error::current();
    }
    fatal.report(FATAL);
  }
  if (next_analyze_hook != nullptr) next_analyze_hook(parser, query, jumble);
}

}  // namespace

void install_participant() {
  next_analyze_hook = std::exchange(post_parse_analyze_hook, after_analysis);
  install_setting_hooks();
}

void stay_in_transaction() { staying = true; }

void commit_after_request() { commits_now = true; }

void advance_command_counter_to(CommandId command) {
  if (GetCurrentCommandId(false) >= command) return;
  call([=] {
    while (GetCurrentCommandId(true) < command) CommandCounterIncrement();
  });
}

}  // namespace spindle::pg
