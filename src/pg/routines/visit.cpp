#include "pg/routines/visit.hpp"

#include "pg/catalog/tables.hpp"
#include "pg/remote/caller_settings.hpp"
#include "pg/remote/confinement.hpp"
#include "pg/routines/invocation.hpp"
#include "pg/routines/oversight.hpp"
#include "pg/txn/borrowed_snapshot.hpp"
#include "pg/txn/statements.hpp"
#include "pg/write/routed_tables.hpp"
#include "pg/write/writes.hpp"

extern "C" {
#include "access/parallel.h"
#include "commands/trigger.h"
#include "utils/resowner.h"
}

namespace spindle::pg {
namespace {

// Within a Confinement.
VisitReport oversee(const Circumstances& circumstances, const std::function<std::string()>& work) {
  {
    const Scoped as_worker{ParallelWorkerNumber, 0};  // Nobody else is expected to adopt these.
    SetParallelStartTimestamps(circumstances.transaction_start, circumstances.statement_start);
  }
  const Scoped read_only{XactReadOnly, circumstances.read_only};
  const Scoped notices{client_min_messages, circumstances.least_notice};
  const ActingAs caller{GetUserId(), circumstances.restricted ? SECURITY_RESTRICTED_OPERATION : 0};
  const PassingSettings passing;
  std::optional<BorrowedSnapshot> snapshot;
  if (circumstances.snapshot_time) snapshot.emplace(*circumstances.snapshot_time);
  forget_sequence_uses();
  begin_oversight();
  VisitReport report;
  report.result = work();
  finish_writes();
  report.has_deferred_triggers = end_oversight();
  report.sequence_uses = sequence_uses();
  return report;
}

VisitReport run_strictly(const Circumstances& circumstances, const std::function<std::string()>& work) {
  const Confinement confinement{Confinement::Kind::kStrict};
  return oversee(circumstances, work);
}

// The origin may have a table, a prepared statement or a cursor that this site lacks.
bool may_exist_at_origin(const Error& error) {
  return error.sqlstate() == ERRCODE_UNDEFINED_TABLE || error.sqlstate() == ERRCODE_UNDEFINED_PSTATEMENT ||
         error.sqlstate() == ERRCODE_UNDEFINED_CURSOR;
}

VisitReport run_on_trial(const VisitRequest& request) {
  const Scoped memory{CurrentMemoryContext, CurrentMemoryContext};
  const Scoped owner{CurrentResourceOwner, CurrentResourceOwner};
  const Confinement confinement{Confinement::Kind::kTrial};
  MemoryContext request_memory = CurrentMemoryContext;
  call([] { BeginInternalSubTransaction(nullptr); });
  MemoryContextSwitchTo(request_memory);
  VisitReport report;
  try {
    report = oversee(request.circumstances, [&] { return invoke(request.invocation); });
  } catch (const Error& error) {
    if (!confinement.lacked() && !may_exist_at_origin(error)) {
      call(RollbackAndReleaseCurrentSubTransaction);
      throw;
    }
    report.lacked = "use an object that only its caller has";
  }
  if (confinement.lacked()) report = {.lacked = confinement.lacked()};
  call(report.lacked ? RollbackAndReleaseCurrentSubTransaction : ReleaseCurrentSubTransaction);
  return report;
}

std::optional<core::Placement> correction_of(const KeyClaim& claim) {
  const LayoutPtr layout = recorded_layout(claim.table.resolve(AccessShareLock));
  if (layout->placement().stamp_of(this_node()) == claim.stamp) return std::nullopt;
  return layout->placement();
}

void conclude(VisitReport& report) {
  report.notifications = take_notifications();
  release_idle_tables();
  call(CommandCounterIncrement);
}

void run_routine(core::Reader& in, core::Writer& reply) {
  const auto request = in.get<VisitRequest>();
  VisitReport report;
  if (!request.claim) {
    report = run_strictly(request.circumstances, [&] { return invoke(request.invocation); });
  } else if (report.correction = correction_of(*request.claim); !report.correction) {
    report = run_on_trial(request);
  }
  conclude(report);
  report.committed = request.may_commit && !report.correction && !report.lacked && report.notifications.empty() &&
                     !report.has_deferred_triggers;
  if (report.committed) commit_after_request();
  reply.put(report);
}

void fire_deferred_triggers(core::Reader& request, core::Writer& reply) {
  VisitReport report = run_strictly(request.get<VisitRequest>().circumstances, [] {
    call(AfterTriggerFireDeferred);
    return std::string{};
  });
  conclude(report);
  reply.put(report);
}

}  // namespace

Circumstances Circumstances::present() {
  const Moment* moment = transaction_moment();
  return {GetCurrentTransactionStartTimestamp(),
          GetCurrentStatementStartTimestamp(),
          XactReadOnly,
          InSecurityRestrictedOperation(),
          client_min_messages,
          moment != nullptr ? std::optional{moment->time()} : std::nullopt};
}

const Service kRunRoutine{"routine.run", run_routine};
const Service kFireDeferredTriggers{"routine.fire_deferred", fire_deferred_triggers};

}  // namespace spindle::pg
