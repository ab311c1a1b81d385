#include "pg/cluster/objects.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/cluster/contents.hpp"
#include "pg/functions/large_objects.hpp"
#include "pg/growth/registration.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/service.hpp"
#include "pg/sequences/homes.hpp"

extern "C" {
#include "commands/matview.h"
}

namespace spindle::pg {
namespace {

struct TableRecord {
  RelationName name;
  core::Placement placement;
  bool populated = true;  // A dump leaves every materialized view unpopulated.

  static auto fields(auto& self) { return std::tie(self.name, self.placement, self.populated); }
};

void record_tables(const std::vector<TableRecord>& tables) {
  for (const TableRecord& table : tables) {
    const OpenRelation relation{table.name.resolve(AccessExclusiveLock), NoLock};
    record_placement(relation->rd_id, table.placement);
    if (relation->rd_rel->relkind == RELKIND_MATVIEW) {
      call([&] { SetMatViewPopulatedState(relation.get(), table.populated); });
    }
  }
}

const Step<std::vector<TableRecord>> kRecordTables{"record tables", record_tables};

// A record is exact about its own node's rows, so only a placement that agrees on those may replace it.
const Service kRefreshRecord{"cluster.refresh_record", [](core::Reader& request, core::Writer& /*reply*/) {
                               const Oid table = request.get<RelationName>().resolve(AccessShareLock);
                               const auto latest = request.get<core::Placement>();
                               const auto gone = request.get<NodeId>();
                               if (!recorded_layout(table)->placement().holds_rows(gone)) return;
                               lock_placement(table, ShareLock);
                               if (recorded_layout(table)->placement().version < latest.version) {
                                 record_placement(table, latest);
                               }
                             }};

std::vector<Oid> user_relation_ids(std::string_view kinds) {
  std::vector<Oid> ids;
  for (const TextRow& row : run_sql_as_site(user_relations(kinds))) ids.push_back(std::stoul(field(row, 0)));
  return ids;
}

}  // namespace

void register_existing_objects() {
  for (const Oid table : user_relation_ids("rm")) {
    call([table] { LockRelationOid(table, AccessExclusiveLock); });
    register_table(table);
  }
  adopt_sequences();
}

void hand_tables_to(Session& member) {
  std::vector<TableRecord> tables;
  for (const Oid table : scalable_tables()) {
    const OpenRelation relation{table, AccessShareLock};
    tables.push_back({RelationName::of(table), latest_placement(table), relation->rd_rel->relispopulated});
  }
  kRecordTables(member, tables);
}

void release_objects_from(const Member& node, std::span<const Member> remaining) {
  if (keeps_large_objects(node.id)) {
    throw Error{ERRCODE_OBJECT_IN_USE, fmt::format(R"(node "{}" keeps the large objects)", node.name)}.hint(
        "Dump and unlink them there, and restore them at another node.");
  }
  for (const Oid table : scalable_tables()) {
    const RelationName name = RelationName::of(table);
    const bool is_home = recorded_layout(table)->placement().home == node.id;
    const core::Placement latest = is_home ? core::Placement{} : latest_placement(table);
    if (is_home || latest.holds_rows(node.id)) {
      throw Error{ERRCODE_OBJECT_IN_USE, fmt::format(R"(node "{}" holds part of table {})", node.name, name.quoted())}
          .hint("Its rows can be moved away only while it is running.");
    }
    for (const Member& member : remaining) kRefreshRecord.call(member.id, core::encode(name, latest, node.id));
  }
  move_sequence_homes_off(node.id);
}

}  // namespace spindle::pg
