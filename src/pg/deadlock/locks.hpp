// The waits in this site's lock table, of the processes in this database.
#pragma once

#include <map>

#include "core/deadlock/wait_graph.hpp"
#include "pg/base/postgres.hpp"

extern "C" {
#include "storage/proc.h"
}

namespace spindle::pg {

// The places of backends and background workers, vacant ones too.
inline std::span<PGPROC> all_backends() { return {ProcGlobal->allProcs, static_cast<size_t>(MaxBackends)}; }

// When the process began to wait for a lock, or 0 if it does not. Only a hint, unless the lock table is locked.
TimestampTz waiting_since(PGPROC& process);

// When a wait has lasted long enough to be looked into.
TimestampTz overdue_at(TimestampTz since, bool retrying);

// That time for each wait. Takes no lock, and needs no transaction.
std::vector<TimestampTz> overdue_times();

// The serial of a blocker whose lock may outlive the transaction that took it.
inline constexpr uint32_t kWholeSession = 0;

// A prepared blocker has only its gid, which is looked up by its xid.
std::vector<core::Wait> local_waits(const std::map<TransactionId, std::string>& gids);

// Keeps every lock of the site from being granted or released, but for those of the fast path, which block no one.
class LockTableHeld {
 public:
  explicit LockTableHeld(LWLockMode mode);
  LockTableHeld(const LockTableHeld&) = delete;
  LockTableHeld& operator=(const LockTableHeld&) = delete;
  ~LockTableHeld();
};

}  // namespace spindle::pg
