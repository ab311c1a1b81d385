#include "pg/growth/locks.hpp"

#include <bit>

#include "pg/base/error.hpp"
#include "pg/compat.hpp"

namespace spindle::pg {
namespace {

LOCKTAG tag_of(Oid relid) {
  LOCKTAG tag;
  SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
  return tag;
}

}  // namespace

void lock_changes(Oid relid) {
  // A column number that neither a column nor the placement lock has.
  constexpr uint16 kChangesOfTable = 0xFFFE;
  call([=] { LockDatabaseObject(RelationRelationId, relid, kChangesOfTable, ExclusiveLock); });
}

std::vector<Locker> lockers_of(Oid relid, LOCKMODE mode) {
  const LOCKTAG tag = tag_of(relid);
  int count = 0;
  const VirtualTransactionId* found = call([&] { return GetLockConflicts(&tag, mode, &count); });
  std::vector<Locker> lockers;
  for (const VirtualTransactionId& id : std::span{found, static_cast<size_t>(count)}) {
    const PGPROC* process = compat::process_of(id);
    if (process != nullptr && (process->statusFlags & PROC_IS_AUTOVACUUM) != 0) continue;
    lockers.push_back(std::bit_cast<Locker>(id));
  }
  return lockers;
}

bool has_writers(Oid relid) { return !lockers_of(relid, ShareLock).empty(); }

void wait_for_end_of(Locker locker) {
  call([=] { VirtualXactLock(std::bit_cast<VirtualTransactionId>(locker), true); });
}

LOCKMODE own_lock_on(Oid relid) {
  const LOCKTAG tag = tag_of(relid);
  LOCKMODE mode = AccessExclusiveLock;
  while (mode != NoLock && !compat::holds_lock(tag, mode)) --mode;
  return mode;
}

}  // namespace spindle::pg
