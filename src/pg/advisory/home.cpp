#include "pg/advisory/home.hpp"

#include "pg/base/handles.hpp"
#include "pg/compat.hpp"
#include "pg/remote/link.hpp"
#include "pg/remote/service.hpp"
#include "pg/workers/process.hpp"

extern "C" {
#include "catalog/pg_extension.h"
}

namespace spindle::pg {
namespace {

using namespace std::chrono_literals;

// Shared while a lock is being granted, and exclusive in the transaction that drops the home.
constexpr uint16 kGate = 1;

Grant grant(const LockRequest& request) {
  call([] { LockDatabaseObject(ExtensionRelationId, InvalidOid, kGate, ShareLock); });
  Grant outcome = Grant::kNotTheHome;
  if (is_scalable_database() && advisory_home() == this_node()) {
    outcome = take_here(request) ? Grant::kGranted : Grant::kBusy;
  }
  call([] { UnlockDatabaseObject(ExtensionRelationId, InvalidOid, kGate, ShareLock); });
  return outcome;
}

bool has_granted_locks() {
  return !run_sql_as_site("SELECT FROM pg_locks WHERE locktype = 'advisory' AND database = $1::oid LIMIT 1",
                          {std::to_string(MyDatabaseId)})
              .empty();
}

void close_here(core::Reader& /*request*/, core::Writer& /*reply*/) {
  constexpr auto kPatience = 2s;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  LOCKTAG gate;
  SET_LOCKTAG_OBJECT(gate, MyDatabaseId, ExtensionRelationId, InvalidOid, kGate);
  for (bool closed = false;; rest(10ms)) {
    closed = closed || call([&] { return LockAcquire(&gate, ExclusiveLock, false, true); }) != LOCKACQUIRE_NOT_AVAIL;
    if (closed && !has_granted_locks()) return;
    if (std::chrono::steady_clock::now() < deadline) continue;
    throw Error{ERRCODE_OBJECT_IN_USE,
                fmt::format("node \"{}\" has granted advisory locks that are still held", node_entry(this_node()).name)}
        .hint("Try again once they are released. That node's pg_locks lists them.");
  }
}

const Service kGrant{"advisory.grant",
                     [](core::Reader& request, core::Writer& reply) { reply.put(grant(request.get<LockRequest>())); }};
const Service kRelease{"advisory.release", [](core::Reader& request, core::Writer& /*reply*/) {
                         release_here(request.get<std::vector<AdvisoryLock>>());
                       }};
const Service kClose{"advisory.close", close_here};

}  // namespace

LOCKTAG AdvisoryLock::tag() const {
  LOCKTAG tag;
  SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, high, low, static_cast<uint16>(space));
  return tag;
}

bool AdvisoryLock::is_held() const { return compat::holds_lock(tag(), mode()); }

NodeId advisory_home() { return all_nodes().front(); }

bool take_here(const LockRequest& request) {
  const LOCKTAG tag = request.lock.tag();
  return call([&] { return LockAcquire(&tag, request.lock.mode(), request.for_session, !request.waits); }) !=
         LOCKACQUIRE_NOT_AVAIL;
}

Grant request_lock(NodeId home, LockRequest request) {
  if (home == this_node()) return grant(request);
  request.for_session = true;
  return core::decode<Grant>(kGrant.call(home, core::encode(request), Stay::kNo));
}

void release_here(const std::vector<AdvisoryLock>& locks) {
  for (const AdvisoryLock& lock : locks) {
    const LOCKTAG tag = lock.tag();
    if (lock.is_held()) call([&] { LockRelease(&tag, lock.mode(), true); });
  }
}

void release_at(NodeId other, const std::vector<AdvisoryLock>& locks) noexcept {
  Link& link = Link::to(other);
  try {
    // It waits, so that whoever hears of the release next finds the lock free.
    if (link.connected()) kRelease.send_aside(other, core::encode(locks)).wait();
  } catch (...) {
    link.disconnect(Error::current());  // That releases them too.
  }
}

void close_advisory_home(NodeId leaving) {
  if (leaving == advisory_home()) kClose.call(leaving, {});
}

}  // namespace spindle::pg
