#include "pg/growth/plain.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/growth/records.hpp"
#include "pg/remote/service.hpp"
#include "pg/workers/job.hpp"

extern "C" {
#include "storage/procarray.h"
}

namespace spindle::pg {
namespace {

const Service kEndPlain{"growth.end_plain", [](core::Reader& request, core::Writer& /*reply*/) {
                          const Oid relid = request.get<RelationName>().resolve(AccessShareLock);
                          if (storage_of(relid) == Storage::kPlain) set_plain(relid, false);
                        }};

const Service kListLockers{"growth.list_lockers", [](core::Reader& request, core::Writer& reply) {
                             reply.put(lockers_of(request.get<RelationName>().resolve(NoLock), AccessExclusiveLock));
                           }};

const Service kAwaitLockers{"growth.await_lockers", [](core::Reader& request, core::Writer& /*reply*/) {
                              for (const Locker locker : request.get<std::vector<Locker>>()) wait_for_end_of(locker);
                            }};

bool every_snapshot_sees_record(Oid relid) {
  const OpenRelation table{relid, NoLock};
  const TransactionId writer = record_writer(relid);
  return TransactionIdPrecedes(writer, call([&] { return GetOldestNonRemovableTransactionId(table.get()); }));
}

const Service kMakePlain{"growth.make_plain", [](core::Reader& request, core::Writer& reply) {
                           const Oid relid = request.get<RelationName>().resolve(AccessShareLock);
                           if (storage_of(relid) == Storage::kSpread &&
                               agrees_with(relid, request.get<core::Placement>()) &&
                               every_snapshot_sees_record(relid)) {
                             set_plain(relid, true);
                           }
                           reply.put(storage_of(relid) == Storage::kPlain);
                         }};

}  // namespace

void PlainExit::pass(Oid relid, NodeId node) {
  if (!lockers_) {
    in_transaction([&] { kEndPlain.call(node, core::encode(RelationName::of(relid))); });
    in_transaction([&] {
      lockers_ = core::decode<std::vector<Locker>>(kListLockers.call(node, core::encode(RelationName::of(relid))));
    });
  }
  if (!lockers_->empty()) in_transaction([&] { kAwaitLockers.call(node, core::encode(*lockers_)); });
  lockers_.reset();
}

bool try_to_make_plain(Oid relid, const core::Placement& placement) {
  bool plain = false;
  in_transaction([&] {
    const std::string request = core::encode(RelationName::of(relid), placement);
    plain = core::decode<bool>(kMakePlain.call(placement.segments.front().node, request));
  });
  return plain;
}

}  // namespace spindle::pg
