#include "pg/functions/large_objects.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/settings.hpp"
#include "pg/remote/silence.hpp"

extern "C" {
#include "catalog/objectaccess.h"
#include "catalog/pg_largeobject.h"
#include "catalog/pg_largeobject_metadata.h"
#include "optimizer/plancat.h"
#include "utils/fmgroids.h"
}

namespace spindle::pg {
namespace {

object_access_hook_type next_object_access = nullptr;
get_relation_info_hook_type next_relation_info = nullptr;

bool has_any_here() {
  return call([] {
    Relation catalog = table_open(LargeObjectMetadataRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, LargeObjectMetadataOidIndexId, true, SnapshotSelf, 0, nullptr);
    const bool found = systable_getnext(scan) != nullptr;
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return found;
  });
}

// Waits for the transactions that may be making the first one.
void tell_whether_any(core::Reader& /*request*/, core::Writer& reply) {
  if (!has_any_here()) {
    call([] {
      LockRelationOid(LargeObjectMetadataRelationId, ShareLock);
      UnlockRelationOid(LargeObjectMetadataRelationId, ShareLock);
    });
  }
  reply.put(has_any_here());
}
const Service kHasAny{"large_objects.has_any", tell_whether_any};

void require_none_elsewhere() {
  for (const NodeEntry& node : node_entries()) {
    if (node.id == this_node() || !core::decode<bool>(kHasAny.call(node.id, {}, Stay::kNo))) continue;
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, fmt::format(R"(large objects are kept at node "{}")", node.name)}.hint(
        "Connect to that node to use or dump them. Values of type bytea can be used from every node.");
  }
}

bool is_ours_to_check() { return (!settings.local_only || is_participant()) && is_scalable_database(); }

void before_function(Oid function) {
  switch (function) {
    case F_LO_CREAT:
    case F_LO_CREATE:
    case F_LO_FROM_BYTEA:
    case F_LO_IMPORT_TEXT:
    case F_LO_IMPORT_TEXT_OID:
      if (is_ours_to_check()) call([] { LockRelationOid(LargeObjectMetadataRelationId, RowExclusiveLock); });
      [[fallthrough]];
    case F_LO_OPEN:
    case F_LO_GET_OID:
    case F_LO_GET_OID_INT8_INT4:
    case F_LO_PUT:
    case F_LO_EXPORT:
    case F_LO_UNLINK:
      if (is_ours_to_check() && !has_any_here()) require_none_elsewhere();
      break;
    default:
      break;
  }
}

void on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument) {
  if (next_object_access != nullptr) next_object_access(access, catalog, object, column, argument);
  if (access == OAT_FUNCTION_EXECUTE) entry([=] { before_function(object); });
}

// This is how pg_dump finds them. Views of all kinds of object, such as pg_seclabels, read them in a subquery.
void on_relation_info(PlannerInfo* root, Oid relid, bool is_parent, RelOptInfo* table) {
  if (next_relation_info != nullptr) next_relation_info(root, relid, is_parent, table);
  if ((relid != LargeObjectMetadataRelationId && relid != LargeObjectRelationId) || root->query_level > 1) return;
  entry([] {
    if (!settings.local_only && is_scalable_database()) require_none_elsewhere();
  });
}

}  // namespace

bool keeps_large_objects(NodeId node) {
  const Poll answer = poll(kHasAny, {&node, 1});
  return !answer.replies.empty() && core::decode<bool>(answer.replies.front());
}

void install_large_objects() {
  next_object_access = std::exchange(object_access_hook, on_object_access);
  next_relation_info = std::exchange(get_relation_info_hook, on_relation_info);
}

}  // namespace spindle::pg
