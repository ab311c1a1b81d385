#include "pg/ddl/locking.hpp"

#include <map>

#include "pg/base/names.hpp"
#include "pg/base/subtransaction.hpp"
#include "pg/ddl/reach.hpp"
#include "pg/deadlock/retries.hpp"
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

constexpr milliseconds kShortestPatience{40};
constexpr milliseconds kLongestDeadlockCheck{100};  // Well before the queries in the cycle look, and give way instead.

using Locks = std::map<Oid, LOCKMODE>;

struct NamedLock {
  RelationName relation;
  LOCKMODE mode = NoLock;
  static auto fields(auto& self) { return std::tie(self.relation, self.mode); }
};

// 1, 2, 1, 4, 1, 2, 1, 8, ... times the shortest. Queries queue behind a waiting attempt, so most are brief. Yet some
// attempt outlasts the transactions on a table that is never free of long ones.
milliseconds patience_for(unsigned attempt) { return kShortestPatience * (attempt & -attempt); }

// Looking for deadlocks is also what makes autovacuum give way, so it has to happen before the wait is given up.
void limit_waiting(const SettingScope& scope, milliseconds patience) {
  scope.set("lock_timeout", std::to_string(patience.count()).c_str());
  scope.set("deadlock_timeout",
            std::to_string(std::clamp(patience / 2, milliseconds{1}, kLongestDeadlockCheck).count()).c_str());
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

// Those in `first` come first, and in that order.
void take_everywhere(Locks locks, std::span<const Oid> first = {}) {
  std::vector<NamedLock> named;
  const auto add = [&](Oid relid, LOCKMODE mode) {
    if (is_lockable_everywhere(relid)) named.push_back({RelationName::of(relid), mode});
  };
  for (const Oid relid : first) {
    if (const auto lock = locks.extract(relid)) add(relid, lock.mapped());
  }
  for (const auto& [relid, mode] : locks) add(relid, mode);
  if (named.empty()) return;
  std::vector<NodeId> nodes = hold_other_nodes();
  nodes.push_back(this_node());
  kLock.call_each(nodes, core::encode(LockTimeout, named));
}

// This transaction's locks on users' relations, in `weakest` mode or a stronger one.
void add_held_locks(Locks& locks, LOCKMODE weakest) {
  const LockData* status = call([] { return GetLockStatusData(); });
  for (const LockInstanceData& lock : std::span{status->locks, static_cast<size_t>(status->nelements)}) {
    if (lock.pid != MyProcPid || lock.locktag.locktag_type != LOCKTAG_RELATION) continue;
    if (lock.locktag.locktag_field2 < FirstNormalObjectId) continue;
    for (LOCKMODE mode = weakest; mode <= AccessExclusiveLock; ++mode) {
      if ((lock.holdMask & LOCKBIT_ON(mode)) == 0) continue;
      LOCKMODE& strongest = locks[lock.locktag.locktag_field2];
      strongest = std::max(strongest, mode);
    }
  }
}

std::vector<Oid> relations_as_written(Node* statement) {
  std::vector<Oid> relations;
  List** objects = object_list(statement);
  for (Node* object : each(objects != nullptr ? *objects : NIL)) {
    if (const auto* name = NODE_AS(RangeVar, object)) relations.push_back(find_relation(name));
  }
  return relations;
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

}  // namespace

void retry_until_unblocked(Node* statement, const std::function<void()>& attempt) {
  const auto deadline = LockTimeout > 0 ? Clock::now() + milliseconds{LockTimeout} : Clock::time_point::max();
  const auto first_start = Clock::now();
  const auto* lock = NODE_AS(LockStmt, statement);
  const bool waits = lock == nullptr || !lock->nowait;
  Locks needed;
  for (unsigned number = 1;;) {
    const auto start = Clock::now();
    const milliseconds left = std::max(std::chrono::floor<milliseconds>(deadline - start), milliseconds{1});
    const milliseconds patience = std::min(patience_for(number), left);
    try {
      const LockAttempt marked{start + patience - first_start};
      in_subtransaction([&] {
        try {
          const SettingScope scope;
          limit_waiting(scope, patience);
          if (!needed.empty()) take_everywhere(needed, relations_as_written(statement));
          attempt();
        } catch (const Error& error) {
          if (error.sqlstate() == ERRCODE_LOCK_NOT_AVAILABLE) add_held_locks(needed, ShareUpdateExclusiveLock);
          throw;
        }
      });
      return;
    } catch (const Error& error) {
      const auto now = Clock::now();
      if (error.sqlstate() == ERRCODE_T_R_DEADLOCK_DETECTED) {
        if (outlasts_attempt(error)) throw;
      } else {
        if (!waits) throw;
        // A refusal that comes sooner than the timeout is a NOWAIT's.
        if (error.sqlstate() != ERRCODE_LOCK_NOT_AVAILABLE || now - start < patience || now >= deadline) throw;
        ++number;
      }
    }
    pause_up_to(kShortestPatience);
  }
}

void lock_everywhere(std::span<const Oid> relations, LOCKMODE mode) {
  Locks locks;
  for (const Oid relid : relations) locks[relid] = mode;
  take_everywhere(std::move(locks));
}

std::vector<NodeId> hold_other_nodes() {
  std::vector<NodeId> nodes = hold_all_nodes();
  std::erase(nodes, this_node());
  return nodes;
}

}  // namespace spindle::pg
