#include "pg/remote/origins.hpp"

#include "pg/base/shared_memory.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/compat.hpp"

namespace spindle::pg {
namespace {

struct Assignment {
  int participant_pid = 0;  // The slot outlives its process.
  core::Origin origin;
};
PerBackend<Assignment> assignments{"spindle origins"};

}  // namespace

void work_for(const core::Origin& origin) { *assignments.of(*MyProc) = {MyProcPid, origin}; }

core::Origin origin_of(const PGPROC& process) {
  const PGPROC* group_leader = process.lockGroupLeader;
  const PGPROC& leader = group_leader != nullptr ? *group_leader : process;
  // Node ids mean nothing in another database.
  const Assignment* assignment = leader.databaseId == MyDatabaseId ? assignments.of(leader) : nullptr;
  if (assignment != nullptr && assignment->participant_pid == leader.pid) return assignment->origin;
  return {this_node(), leader.pid, compat::local_transaction_id(leader), compat::is_background(leader)};
}

}  // namespace spindle::pg
