#include "pg/ddl/locking.hpp"

#include <map>

#include "pg/base/names.hpp"
#include "pg/ddl/reach.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "common/pg_prng.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"
}

namespace spindle::pg {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// Queries queue behind a waiting attempt, so most attempts are brief. Every few of them the patience doubles, for
// the sake of a table that always has some longer transaction on it, and in the end it starts over.
constexpr milliseconds kShortestPatience{40};
constexpr int kAttemptsPerDoubling = 3;
constexpr int kDoublings = 7;
// A deadlock that outlasts so many attempts involves locks from before this statement, which only failing releases.
constexpr int kDeadlocksTolerated = 5;

using Locks = std::map<Oid, LOCKMODE>;

struct NamedLock {
  RelationName relation;
  LOCKMODE mode = NoLock;
  static auto fields(auto& self) { return std::tie(self.relation, self.mode); }
};

// Looking for deadlocks is also what makes autovacuum give way, so it has to happen before the wait is given up.
void limit_waiting(const SettingScope& scope, milliseconds patience) {
  scope.set("lock_timeout", std::to_string(patience.count()).c_str());
  scope.set("deadlock_timeout", std::to_string(std::max<int64_t>(patience.count() / 2, 1)).c_str());
}

const Service kLock{"ddl.lock", [](core::Reader& request, core::Writer&) {
                      const SettingScope scope;
                      limit_waiting(scope, milliseconds{request.get<int>()});
                      for (const NamedLock& lock : request.get<std::vector<NamedLock>>()) {
                        (void)lock.relation.resolve(lock.mode);
                      }
                    }};

bool is_lockable_everywhere(Oid relid) {
  const char kind = call([=] { return get_rel_relkind(relid); });
  return relid >= FirstNormalObjectId &&
         (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_MATVIEW ||
          kind == RELKIND_VIEW) &&
         !is_own_relation(relid);
}

void take_everywhere(const Locks& locks) {
  std::vector<NamedLock> named;
  for (const auto& [relid, mode] : locks) {
    if (is_lockable_everywhere(relid)) named.push_back({RelationName::of(relid), mode});
  }
  if (named.empty()) return;
  std::vector<NodeId> nodes = hold_other_nodes();
  nodes.push_back(this_node());
  kLock.call_each(nodes, core::encode(LockTimeout, named));
}

// The locks of this transaction that can hold up a query or a schema change.
void add_held_locks(Locks& locks) {
  const LockData* status = call([] { return GetLockStatusData(); });
  for (const LockInstanceData& lock : std::span{status->locks, static_cast<size_t>(status->nelements)}) {
    if (lock.pid != MyProcPid || lock.locktag.locktag_type != LOCKTAG_RELATION) continue;
    for (LOCKMODE mode = ShareUpdateExclusiveLock; mode <= AccessExclusiveLock; ++mode) {
      if ((lock.holdMask & LOCKBIT_ON(mode)) == 0) continue;
      LOCKMODE& strongest = locks[lock.locktag.locktag_field2];
      strongest = std::max(strongest, mode);
    }
  }
}

void pause_up_to(milliseconds longest) {
  call([=] {
    const auto length_ms = static_cast<long>(pg_prng_uint64_range(&pg_global_prng_state, 1, longest.count()));
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
    WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, length_ms, PG_WAIT_EXTENSION);
    CHECK_FOR_INTERRUPTS();
  });
}

void in_subtransaction(const std::function<void()>& body) {
  MemoryContext memory = CurrentMemoryContext;
  ResourceOwner owner = CurrentResourceOwner;
  const auto end = [=](void (*how)()) {
    call(how);
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
  };
  call([] { BeginInternalSubTransaction(nullptr); });
  MemoryContextSwitchTo(memory);
  try {
    body();
  } catch (...) {
    end(RollbackAndReleaseCurrentSubTransaction);
    throw;
  }
  end(ReleaseCurrentSubTransaction);
}

}  // namespace

void retry_until_unblocked(const std::function<void()>& attempt) {
  const auto deadline = LockTimeout > 0 ? Clock::now() + milliseconds{LockTimeout} : Clock::time_point::max();
  Locks needed;
  for (int attempts = 0, deadlocks = 0;; ++attempts) {
    const auto start = Clock::now();
    const milliseconds left = std::max(std::chrono::floor<milliseconds>(deadline - start), milliseconds{1});
    const milliseconds patience =
        std::min(kShortestPatience * (1 << (attempts / kAttemptsPerDoubling % kDoublings)), left);
    try {
      in_subtransaction([&] {
        try {
          const SettingScope scope;
          limit_waiting(scope, patience);
          take_everywhere(needed);
          attempt();
        } catch (const Error& error) {
          if (error.sqlstate() == ERRCODE_LOCK_NOT_AVAILABLE) add_held_locks(needed);
          throw;
        }
      });
      return;
    } catch (const Error& error) {
      const auto now = Clock::now();
      // Sooner than that, the refusal comes from a NOWAIT.
      const bool timed_out = error.sqlstate() == ERRCODE_LOCK_NOT_AVAILABLE && now - start >= patience;
      deadlocks = error.sqlstate() == ERRCODE_T_R_DEADLOCK_DETECTED ? deadlocks + 1 : 0;
      if (timed_out ? now >= deadline : deadlocks == 0 || deadlocks > kDeadlocksTolerated) throw;
    }
    pause_up_to(kShortestPatience);
  }
}

void lock_everywhere(std::span<const Oid> relations, LOCKMODE mode) {
  Locks locks;
  for (const Oid relid : relations) locks[relid] = mode;
  take_everywhere(locks);
}

std::vector<NodeId> hold_other_nodes() {
  std::vector<NodeId> nodes = hold_all_nodes();
  std::erase(nodes, this_node());
  return nodes;
}

}  // namespace spindle::pg
