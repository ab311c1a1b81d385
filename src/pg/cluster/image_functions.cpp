// sd_create_image and sd_drop_image: whether a node's clients may use a table.
#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/cluster/arguments.hpp"
#include "pg/cluster/members.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
#include "utils/acl.h"
}

namespace spindle::pg {
namespace {

const Service kSetImage{"cluster.set_image", [](core::Reader& request, core::Writer& /*reply*/) {
                          const Oid table = request.get<RelationName>().resolve(AccessShareLock);
                          set_has_image(table, request.get<bool>());
                        }};

// The table, or the partitions that hold its rows.
std::vector<Oid> stored_tables_of(Oid relid) {
  if (call([relid] { return get_rel_name(relid); }) == nullptr) {
    throw Error{ERRCODE_UNDEFINED_TABLE, fmt::format("relation with OID {} does not exist", relid)};
  }
  const OpenRelation table{relid, AccessShareLock};
  const std::string name = RelationGetRelationName(table.get());
  if (!call([&] { return has_privs_of_role(GetUserId(), table->rd_rel->relowner); })) {
    throw Error{ERRCODE_INSUFFICIENT_PRIVILEGE, fmt::format("must be owner of table {}", name)};
  }
  std::vector<Oid> tables{relid};
  if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) {
    const List* partitions = call([relid] { return find_all_inheritors(relid, AccessShareLock, nullptr); });
    for (int i = 1; i < list_length(partitions); ++i) tables.push_back(list_nth_oid(partitions, i));
  }
  std::erase_if(tables, [](Oid member) { return storage_of(member) == Storage::kOrdinary; });
  if (tables.empty()) throw Error{ERRCODE_WRONG_OBJECT_TYPE, fmt::format("\"{}\" is not a scalable table", name)};
  return tables;
}

void set_image(FunctionCallInfo fcinfo, const char* function, bool usable) {
  call([function] { PreventCommandIfReadOnly(function); });
  const NodeId node = Membership::here().named(required_text(fcinfo, 0, "node")).id;
  for (const Oid table : stored_tables_of(DatumGetObjectId(required_argument(fcinfo, 1, "table")))) {
    kSetImage.call(node, core::encode(RelationName::of(table), usable));
  }
}

}  // namespace
}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_create_image) {
  spindle::pg::set_image(fcinfo, "sd_create_image", true);
  PG_RETURN_VOID();
}

SPINDLE_SQL_FUNCTION(sd_drop_image) {
  spindle::pg::set_image(fcinfo, "sd_drop_image", false);
  PG_RETURN_VOID();
}
