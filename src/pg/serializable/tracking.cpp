#include "pg/serializable/tracking.hpp"

#include "pg/base/handles.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/link.hpp"
#include "pg/serializable/validation.hpp"

extern "C" {
#include "access/parallel.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
}

namespace spindle::pg {
namespace {

struct Tracked {
  core::Footprint footprint;
  std::map<Oid, Oid> files_read;
  std::set<Oid> written;
  bool changed_schema = false;
};
std::optional<Tracked> tracked;

Tracked& current() { return tracked ? *tracked : tracked.emplace(); }

// The file of a table that users' transactions share. InvalidOid for any other relation, and for one that is gone.
Oid shared_file(Oid relid) {
  return call([=] {
    HeapTuple entry = IsCatalogRelationOid(relid) ? nullptr : SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
    if (entry == nullptr) return InvalidOid;
    const auto* table = reinterpret_cast<const FormData_pg_class*>(GETSTRUCT(entry));
    const bool shared = (table->relkind == RELKIND_RELATION || table->relkind == RELKIND_MATVIEW) &&
                        table->relpersistence != RELPERSISTENCE_TEMP &&
                        table->relnamespace != get_namespace_oid("sd", true);
    const Oid file = shared ? table->relfilenode : InvalidOid;
    ReleaseSysCache(entry);
    return file;
  });
}

std::vector<Oid> with_partitions(Oid relid) {
  if (call([=] { return get_rel_relkind(relid); }) != RELKIND_PARTITIONED_TABLE) return {relid};
  const List* family = call([=] { return find_all_inheritors(relid, NoLock, nullptr); });
  std::vector<Oid> tables(list_length(family));
  for (int i = 0; Oid & table : tables) table = list_nth_oid(family, i++);
  return tables;
}

std::vector<NodeId> nodes_written() {
  std::vector<NodeId> nodes;
  if (GetTopTransactionIdIfAny() != InvalidTransactionId) nodes.push_back(this_node());
  for (Link* link : Link::in_use()) {
    link->finish_requests();
    if (link->wrote()) nodes.push_back(link->node());
  }
  return nodes;
}

// What was read of them was validated before that, and nobody else can have written them since.
void forget_destroyed_tables(Tracked& transaction) {
  std::erase_if(transaction.files_read, [&](const auto& entry) {
    const bool destroyed = shared_file(entry.first) != entry.second;
    if (destroyed) transaction.footprint.forget(entry.first);
    return destroyed;
  });
}

}  // namespace

bool is_tracking() { return IsolationIsSerializable() && !IsParallelWorker() && is_scalable_database(); }

void note_read(Oid relid, const core::RowSet& rows, std::span<const NodeId> nodes) {
  if (!current().files_read.contains(relid)) {
    const Oid file = shared_file(relid);
    // Nobody else can write a table that this transaction made.
    if (file == InvalidOid || OpenRelation { relid, AccessShareLock } -> rd_createSubid != InvalidSubTransactionId)
      return;
    current().files_read[relid] = file;
  }
  current().footprint.read(relid, rows, nodes);
}

void note_read_here(Oid relid, const core::RowSet& rows) { note_read(relid, rows, std::array{this_node()}); }

void note_full_read(Oid relid) {
  for (const Oid table : with_partitions(relid)) {
    const bool spread = storage_of(table) == Storage::kSpread;
    note_read(table, core::RowSet::all(), spread ? storing_nodes() : std::vector{this_node()});
  }
}

void note_write(Oid relid) {
  for (const Oid table : with_partitions(relid)) {
    if (shared_file(table) != InvalidOid) current().written.insert(table);
  }
}

// Bounds name columns, and the names may be about to change.
void note_schema_change() {
  current().changed_schema = true;
  current().footprint.forget_bounds();
}

void validate_reads_early() {
  if (!tracked) return;
  forget_destroyed_tables(*tracked);
  if (!tracked->footprint.visits().empty()) validate(tracked->footprint);
}

void validate_tracked() {
  if (!tracked || (tracked->written.empty() && !tracked->changed_schema) || !is_tracking()) return;
  Tracked done = std::move(*tracked);
  const std::vector<NodeId> writers = nodes_written();
  if (writers.empty()) return;
  forget_destroyed_tables(done);
  for (const Oid relid : done.written) {
    if (shared_file(relid) == InvalidOid) continue;
    done.footprint.write(relid, storage_of(relid) == Storage::kSpread ? writers : std::vector{this_node()});
  }
  if (!done.footprint.visits().empty()) validate(std::move(done.footprint));
}

void forget_tracked() { tracked.reset(); }

}  // namespace spindle::pg
