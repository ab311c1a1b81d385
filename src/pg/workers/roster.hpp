// The databases of this site that should have workers, and how to wake those, in shared memory.
// Functions that take no database concern the caller's.
#pragma once

#include "pg/base/postgres.hpp"

extern "C" {
#include "storage/latch.h"
}

namespace spindle::pg::roster {

inline constexpr size_t kMaxDatabases = 64;
inline constexpr size_t kMaxJobs = 8;

std::vector<Oid> databases();

// Both tell the launcher.
void enrol();
void strike(Oid database);

// A transaction that may make the database scalable holds this in ShareLock mode, and a worker that would strike
// the database off takes it in ExclusiveLock mode first. So the worker judges by that transaction's outcome.
void lock_enrolment(LOCKMODE mode);

// Until it exits, this process is the launcher.
void report_as_launcher();

// Makes this process the job's worker, unless it has one, until the process exits or the database is struck off.
bool take_post(size_t job);
// Null if the job has no worker. A launcher that was restarted finds its predecessor's workers here.
Latch* worker_at(Oid database, size_t job);

void wake(size_t job);
// Whether the job was woken since the last call.
bool take_wake(size_t job);

}  // namespace spindle::pg::roster
