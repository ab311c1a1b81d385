#include "pg/deadlock/locks.hpp"

#include "pg/base/error.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/compat.hpp"
#include "pg/remote/origins.hpp"

extern "C" {
#include "utils/timestamp.h"
}

namespace spindle::pg {
namespace {

using Gids = std::map<TransactionId, std::string>;

struct Request {
  LOCKTAG tag;
  LOCKMODE mode;
};

bool is_passing(const LOCKTAG& tag) {
  const auto type = static_cast<LockTagType>(tag.locktag_type);
  return type == LOCKTAG_TUPLE || type == LOCKTAG_PAGE || type == LOCKTAG_RELATION_EXTEND ||
         type == LOCKTAG_SPECULATIVE_TOKEN;
}

std::pair<const char*, Oid> relation_of(const LOCKTAG& tag) {
  if (tag.locktag_type == LOCKTAG_RELATION) return {"", tag.locktag_field2};
  if (tag.locktag_type == LOCKTAG_TUPLE) return {"a row of ", tag.locktag_field2};
  const bool placement = tag.locktag_type == LOCKTAG_OBJECT && tag.locktag_field2 == RelationRelationId;
  return {"the placement of ", placement ? tag.locktag_field3 : InvalidOid};
}

// Names a relation, since its OID means nothing at another site.
std::string describe(const Request& request) {
  const LOCKTAG& tag = request.tag;
  const char* mode = GetLockmodeName(tag.locktag_lockmethodid, request.mode);
  if (const auto [part, relid] = relation_of(tag); relid != InvalidOid) {
    if (const char* name = call([oid = relid] { return get_rel_name(oid); })) {
      return fmt::format("{} on {}relation \"{}\"", mode, part, name);
    }
  }
  StringInfoData object;
  call([&] {
    initStringInfo(&object);
    DescribeLockTag(&object, &tag);
  });
  return fmt::format("{} on {}", mode, object.data);
}

std::vector<const PGPROC*> processes_blocking(const PGPROC& waiter) {
  const LOCKMASK conflicts = GetLocksMethodTable(waiter.waitLock)->conflictTab[waiter.waitLockMode];
  std::vector<const PGPROC*> processes;
  for (const PROCLOCK* claim : compat::claims_on(*waiter.waitLock)) {
    if ((claim->holdMask & conflicts) != 0) processes.push_back(claim->tag.myProc);
  }
  for (const PGPROC* ahead : compat::queued_ahead_of(waiter)) {
    if ((LOCKBIT_ON(ahead->waitLockMode) & conflicts) != 0) processes.push_back(ahead);
  }
  return processes;
}

core::Wait wait_of(PGPROC& waiter, NodeId site, const Gids& gids) {
  core::Wait wait{.site = site,
                  .pid = waiter.pid,
                  .since_us = waiting_since(waiter),
                  .transaction = origin_of(waiter, site),
                  .lock = {},
                  .passing = is_passing(waiter.waitLock->tag),
                  .blockers = {},
                  .retrying = is_retrying(waiter)};
  for (const PGPROC* process : processes_blocking(waiter)) {
    core::Blocker blocker;
    if (process->pid != 0) {
      blocker.transaction = origin_of(*process, site);
    } else if (const auto prepared = gids.find(process->xid); prepared != gids.end()) {
      blocker.gid = prepared->second;
    } else {
      continue;  // Prepared a moment ago.
    }
    if (blocker.transaction == wait.transaction) continue;
    if (waiter.waitLock->tag.locktag_type == LOCKTAG_ADVISORY) blocker.transaction.serial = kWholeSession;
    if (std::ranges::count(wait.blockers, blocker) == 0) wait.blockers.push_back(std::move(blocker));
  }
  return wait;
}

}  // namespace

LockTableHeld::LockTableHeld(LWLockMode mode) {
  for (int partition = 0; partition < NUM_LOCK_PARTITIONS; ++partition) {
    LWLockAcquire(LockHashPartitionLockByIndex(partition), mode);
  }
}

LockTableHeld::~LockTableHeld() {
  for (int partition = NUM_LOCK_PARTITIONS; partition-- > 0;) LWLockRelease(LockHashPartitionLockByIndex(partition));
}

TimestampTz waiting_since(PGPROC& process) {
  if (process.waitLock == nullptr || process.databaseId != MyDatabaseId) return 0;
  return static_cast<TimestampTz>(pg_atomic_read_u64(&process.waitStart));
}

TimestampTz overdue_at(TimestampTz since, bool retrying) {
  return retrying ? since : TimestampTzPlusMilliseconds(since, int64_t{DeadlockTimeout});
}

std::vector<TimestampTz> overdue_times() {
  std::vector<TimestampTz> times;
  for (PGPROC& process : all_backends()) {
    if (const TimestampTz since = waiting_since(process)) times.push_back(overdue_at(since, is_retrying(process)));
  }
  return times;
}

std::vector<core::Wait> local_waits(const Gids& gids) {
  if (overdue_times().empty()) return {};
  const NodeId site = this_node();
  std::vector<core::Wait> waits;
  std::vector<Request> requests;
  {
    const LockTableHeld held{LW_SHARED};
    for (PGPROC& process : all_backends()) {
      if (waiting_since(process) == 0) continue;
      waits.push_back(wait_of(process, site, gids));
      requests.push_back({process.waitLock->tag, process.waitLockMode});
    }
  }
  for (size_t i = 0; i < waits.size(); ++i) waits[i].lock = describe(requests[i]);
  return waits;
}

}  // namespace spindle::pg
