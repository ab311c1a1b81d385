#include "pg/remote/origins.hpp"

#include "pg/base/shared_memory.hpp"
#include "pg/compat.hpp"

namespace spindle::pg {
namespace {

// It outlives its process, so its flags are that process's pid, or 0.
struct Assignment {
  int participant_pid = 0;
  int retrying_pid = 0;
  core::Origin origin;
};
PerBackend<Assignment> assignments{"spindle origins"};

}  // namespace

void work_for(const core::Origin& origin) { *assignments.of(*MyProc) = {MyProcPid, 0, origin}; }

void set_retrying(bool retrying) { assignments.of(*MyProc)->retrying_pid = retrying ? MyProcPid : 0; }

bool is_retrying(const PGPROC& process) { return assignments.of(process)->retrying_pid == process.pid; }

core::Origin origin_of(const PGPROC& process, NodeId site) {
  const PGPROC* group_leader = process.lockGroupLeader;
  const PGPROC& leader = group_leader != nullptr ? *group_leader : process;
  // Node ids mean nothing in another database.
  const Assignment* assignment = leader.databaseId == MyDatabaseId ? assignments.of(leader) : nullptr;
  if (assignment != nullptr && assignment->participant_pid == leader.pid) return assignment->origin;
  return {site, leader.pid, compat::local_transaction_id(leader), compat::is_background(leader)};
}

}  // namespace spindle::pg
