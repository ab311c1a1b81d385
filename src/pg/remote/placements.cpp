#include "pg/remote/placements.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/images.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/service.hpp"
#include "pg/remote/silence.hpp"

namespace spindle::pg {
namespace {

const Service kReadPlacement{"placement.read", [](core::Reader& request, core::Writer& reply) {
                               reply.put(recorded_layout(request.get<RelationName>().resolve(NoLock))->placement());
                             }};

const Service kRecordPlacement{"placement.record", [](core::Reader& request, core::Writer& /*reply*/) {
                                 const Oid relid = request.get<RelationName>().resolve(AccessShareLock);
                                 record_placement(relid, request.get<core::Placement>());
                               }};

}  // namespace

core::Placement latest_placement(Oid relid) {
  const NodeId home = recorded_layout(relid)->placement().home;
  return core::decode<core::Placement>(kReadPlacement.call(home, core::encode(RelationName::of(relid)), Stay::kNo));
}

bool consult_home(Oid relid) {
  if (is_silent(recorded_layout(relid)->placement().home)) return false;
  try {
    return adjust_image(relid, latest_placement(relid));
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
    return false;
  }
}

void publish_placement(Oid relid, const core::Placement& placement, std::span<const NodeId> nodes) {
  kRecordPlacement.call_each(nodes, core::encode(RelationName::of(relid), placement));
}

}  // namespace spindle::pg
