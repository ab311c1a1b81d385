#include "pg/remote/origin_stream.hpp"

#include "pg/base/handles.hpp"
#include "pg/compat.hpp"
#include "pg/remote/silence.hpp"

extern "C" {
#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/sinval.h"
#include "tcop/tcopprot.h"
}

namespace spindle::pg {
namespace {

constexpr char kCopyBothResponse = 'W';
constexpr char kCopyData = 'd';

constexpr std::chrono::milliseconds kIdleBeforeSuspicion{5000};
constexpr std::chrono::seconds kLongestSilence{20};

[[noreturn]] void leave() {
  whereToSendOutput = DestNone;
  proc_exit(0);
}

// The kernel of a frozen server still answers keepalives. Its transactions must not keep their locks and rows for ever.
class OriginWatch {
 public:
  bool is_lost(NodeId origin) {
    const auto now = std::chrono::steady_clock::now();
    if (!idle_since_) idle_since_ = last_alive_ = now;
    if (now - *idle_since_ >= kIdleBeforeSuspicion) suspect_silence(origin);
    if (!is_silent(origin)) last_alive_ = now;
    return now - last_alive_ > kLongestSilence;
  }

 private:
  std::optional<std::chrono::steady_clock::time_point> idle_since_;
  std::chrono::steady_clock::time_point last_alive_;
};

}  // namespace

OriginStream::OriginStream() {
  const Scoped in{CurrentMemoryContext, TopMemoryContext};
  call([this] {
    initStringInfo(&frame_);
    initStringInfo(&answer_);
    pq_beginmessage_reuse(&answer_, kCopyBothResponse);
    pq_sendbyte(&answer_, 1);
    pq_sendint16(&answer_, 0);
    pq_endmessage_reuse(&answer_);
    pq_flush();
  });
}

void OriginStream::idle(std::optional<NodeId> working_for) const {
  long timeout_ms = -1;
  OriginWatch watch;
  if (working_for) {
    timeout_ms = kIdleBeforeSuspicion.count();
    InvalidateCatalogSnapshotConditionally();
  } else if (const long unreported_for_ms = pgstat_report_stat(false); unreported_for_ms > 0) {
    timeout_ms = std::min(unreported_for_ms, 1000L);  // Autovacuum and the splitter act on these counts.
  }
  pgstat_report_activity(working_for ? STATE_IDLEINTRANSACTION : STATE_IDLE, nullptr);
  ModifyWaitEvent(FeBeWaitSet, FeBeWaitSetSocketPos, WL_SOCKET_READABLE, nullptr);
  for (WaitEvent event{}; (event.events & WL_SOCKET_READABLE) == 0;) {
    const bool timed_out = WaitEventSetWait(FeBeWaitSet, timeout_ms, &event, 1, WAIT_EVENT_CLIENT_READ) == 0;
    if (working_for && (event.events & WL_SOCKET_READABLE) == 0 && watch.is_lost(*working_for)) leave();
    if (timed_out) {
      if (working_for) continue;
      pgstat_report_stat(true);
      timeout_ms = -1;
    } else if ((event.events & WL_POSTMASTER_DEATH) != 0) {
      leave();
    } else if ((event.events & WL_LATCH_SET) != 0) {
      ResetLatch(MyLatch);
      QueryCancelPending = false;  // It was meant for a request that has ended.
      CHECK_FOR_INTERRUPTS();
      if (catchupInterruptPending != 0) ProcessCatchupInterrupt();
      ModifyWaitEvent(FeBeWaitSet, FeBeWaitSetSocketPos, WL_SOCKET_READABLE, nullptr);
    }
  }
  pgstat_report_activity(STATE_FASTPATH, nullptr);
}

std::string_view OriginStream::receive(std::optional<NodeId> working_for) {
  call([&] {
    // Plain TCP buffers nothing that we cannot see, so waiting first saves a read that would find nothing.
    bool wait = !MyProcPort->ssl_in_use && !compat::client_input_is_buffered();
    unsigned char type = 0;
    for (int got = 0; got == 0; wait = true) {
      if (wait) idle(working_for);
      pq_startmsgread();
      got = pq_getbyte_if_available(&type);
      if (got == 0) pq_endmsgread();
      if (got == EOF) leave();
    }
    HOLD_CANCEL_INTERRUPTS();
    if (type != kCopyData || pq_getmessage(&frame_, PQ_LARGE_MESSAGE_LIMIT) == EOF) leave();
    RESUME_CANCEL_INTERRUPTS();
    QueryCancelPending = false;
    if (ConfigReloadPending != 0) {
      ConfigReloadPending = 0;
      ProcessConfigFile(PGC_SIGHUP);
    }
  });
  return {frame_.data, static_cast<size_t>(frame_.len)};
}

void OriginStream::send(std::string_view head, std::string_view body) {
  call([&] {
    pq_beginmessage_reuse(&answer_, kCopyData);
    pq_sendbytes(&answer_, head.data(), static_cast<int>(head.size()));
    pq_sendbytes(&answer_, body.data(), static_cast<int>(body.size()));
    pq_endmessage_reuse(&answer_);
    if (pq_flush() == EOF) leave();
  });
}

}  // namespace spindle::pg
