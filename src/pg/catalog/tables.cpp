#include "pg/catalog/tables.hpp"

#include <array>
#include <atomic>
#include <unordered_map>

#include "core/base/wire.hpp"
#include "pg/base/names.hpp"
#include "pg/base/relation_changes.hpp"
#include "pg/base/settings.hpp"
#include "pg/base/shared_memory.hpp"
#include "pg/base/sql.hpp"
#include "pg/catalog/dictionary_scan.hpp"
#include "pg/catalog/nodes.hpp"

extern "C" {
#include "access/transam.h"
#include "utils/inval.h"
}

namespace spindle::pg {
namespace {

enum TableEntryColumn : uint8_t { kRelid = 1, kPlain, kHasImage, kPlacement };

// A column number that no column has, so that the lock is ours alone.
constexpr uint16 kPlacementOfTable = 0xFFFF;

// For each table, the newest transaction that changed its record; tables may share a slot. Once that transaction
// is older than a snapshot's xmin, the record is the same under that snapshot and every later one. So a cached
// record is checked by one read, and moving rows invalidates no plan.
struct LastChanges {
  std::array<std::atomic<uint64_t>, 4096> by_table;
  std::atomic<uint64_t> before_start;  // Stands for the transactions that were prepared when the server started.
};
Shared<LastChanges> last_changes{"spindle table changes"};

std::atomic<uint64_t>& change_slot(Oid relid) {
  return last_changes->by_table[(relid + 31 * MyDatabaseId) % last_changes->by_table.size()];
}

uint64_t last_change(Oid relid) {
  uint64_t floor = last_changes->before_start;
  if (floor == 0) last_changes->before_start = floor = U64FromFullTransactionId(ReadNextFullTransactionId()) - 1;
  return std::max(floor, change_slot(relid).load());
}

void note_change(Oid relid) {
  const uint64_t ours = call([] { return U64FromFullTransactionId(GetTopFullTransactionId()); });
  auto& slot = change_slot(relid);
  for (uint64_t seen = slot; seen < ours && !slot.compare_exchange_weak(seen, ours);) {
  }
}

bool is_settled(uint64_t change, Snapshot snapshot) {
  return TransactionIdPrecedes(static_cast<TransactionId>(change), snapshot->xmin);
}

struct Flags {
  Storage storage = Storage::kOrdinary;
  bool has_image = true;
};

struct CachedRecord {
  std::string bytes;
  LayoutPtr layout;
  uint64_t settled_change = 0;  // The last change, if it was settled when the record was read.
};

std::unordered_map<Oid, Flags> cached_flags;
std::unordered_map<Oid, CachedRecord> cached_records;
uint64_t invalidations = 0;

void invalidate(Oid relid) {
  ++invalidations;
  if (relid == InvalidOid) {
    cached_flags.clear();
    cached_records.clear();
  } else {
    cached_flags.erase(relid);
    cached_records.erase(relid);
  }
}

Flags flags_of(Oid relid) {
  if (relid < FirstNormalObjectId || !is_scalable_database()) return {};
  if (const auto cached = cached_flags.find(relid); cached != cached_flags.end()) return cached->second;
  const uint64_t invalidations_before = invalidations;
  Flags flags;
  if (DictionaryScan row{dictionary_relation("table_entry"), relid, nullptr}; row.next()) {
    flags = {DatumGetBool(row[kPlain]) ? Storage::kPlain : Storage::kSpread, DatumGetBool(row[kHasImage])};
  }
  if (invalidations == invalidations_before) cached_flags[relid] = flags;
  return flags;
}

std::optional<std::string> read_record(Oid relid, Snapshot snapshot) {
  DictionaryScan row{dictionary_relation("table_entry"), relid, snapshot};
  return row.next() ? std::optional{row.bytes(kPlacement)} : std::nullopt;
}

// Makes no Layout, which needs the key's columns and bounds to be as they were.
std::vector<std::string> recorded_key(Oid relid) {
  return core::decode<core::Placement>(read_record(relid, nullptr).value_or("")).key;
}

LayoutPtr load_layout(Oid relid, Snapshot wanted, uint64_t change) {
  const Oid dictionary = dictionary_relation("table_entry");
  Snapshot snapshot =
      call([=] { return RegisterSnapshot(wanted != nullptr ? wanted : GetCatalogSnapshot(dictionary)); });
  const OnSuccess release{[=] { UnregisterSnapshot(snapshot); }};
  auto bytes = read_record(relid, snapshot);
  if (!bytes && wanted != nullptr) return recorded_layout(relid);  // The table is younger than the snapshot.
  if (!bytes) {
    throw Error{ERRCODE_WRONG_OBJECT_TYPE, fmt::format("\"{}\" is not a scalable table", RelationName::of(relid).name)};
  }
  CachedRecord& cached = cached_records[relid];
  if (!cached.layout || cached.bytes != *bytes) {
    cached.layout = std::make_shared<Layout>(relid, core::decode<core::Placement>(*bytes));
    cached.bytes = std::move(*bytes);
  }
  cached.settled_change = is_settled(change, snapshot) ? change : 0;
  return cached.layout;
}

// Makes every backend read the flags again, and plan anew.
void invalidate_table(Oid relid) {
  call([=] {
    if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid))) CacheInvalidateRelcacheByRelid(relid);
    CommandCounterIncrement();
  });
}

void set_flag(Oid relid, const char* column, bool value) {
  const auto sql = fmt::format("UPDATE sd.table_entry SET {} = {} WHERE relid = $1::oid", column, value);
  run_sql_as_site(sql, {std::to_string(relid)});
  invalidate_table(relid);
}

}  // namespace

void install_table_cache() { watch_relations(invalidate); }

Storage storage_of(Oid relid) { return flags_of(relid).storage; }

LayoutPtr recorded_layout(Oid relid, Snapshot snapshot) {
  const uint64_t change = last_change(relid);
  const auto cached = cached_records.find(relid);
  if (cached != cached_records.end() && cached->second.settled_change == change &&
      (snapshot == nullptr || is_settled(change, snapshot))) {
    return cached->second.layout;
  }
  return load_layout(relid, snapshot, change);
}

void record_placement(Oid relid, const core::Placement& placement) {
  const Storage before = storage_of(relid);
  const bool whole = placement.wholly_at(this_node());
  const bool replan =
      before == Storage::kOrdinary || (before == Storage::kPlain && !whole) || recorded_key(relid) != placement.key;
  const std::string bytes = core::encode(placement);
  std::string hex(bytes.size() * 2, '\0');
  hex_encode(bytes.data(), bytes.size(), hex.data());
  note_change(relid);
  run_sql_as_site(
      "INSERT INTO sd.table_entry AS old VALUES ($1::oid, $2::boolean, true, decode($3, 'hex')) "
      "ON CONFLICT (relid) DO UPDATE SET plain = old.plain AND excluded.plain, placement = excluded.placement",
      {std::to_string(relid), whole ? "t" : "f", hex});
  if (replan) invalidate_table(relid);
  call(CommandCounterIncrement);
}

void forget_table(Oid relid) {
  note_change(relid);
  run_sql_as_site("DELETE FROM sd.table_entry WHERE relid = $1::oid", {std::to_string(relid)});
  invalidate_table(relid);
}

void set_plain(Oid relid, bool plain) { set_flag(relid, "plain", plain); }

bool has_image(Oid relid) { return flags_of(relid).has_image; }

void set_has_image(Oid relid, bool usable) { set_flag(relid, "has_image", usable); }

void check_usable(Oid relid) {
  const Flags flags = flags_of(relid);
  if (flags.storage == Storage::kOrdinary || MyBackendType != B_BACKEND || settings.confined || reads_to_validate)
    return;
  const bool is_server = this_role() == NodeRole::kServer;
  if (flags.has_image && !is_server) return;
  const std::string node = node_entry(this_node()).name;
  if (is_server) {
    throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                fmt::format("node \"{}\" is a server and takes no queries on scalable tables", node)}
        .hint("Connect to a client or a peer, or change this node's role with sd_alter_node.");
  }
  throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
              fmt::format(R"(node "{}" has no image of table "{}")", node, RelationName::of(relid).name)}
      .hint("Create one with sd_create_image.");
}

std::vector<Oid> scalable_tables() {
  std::vector<Oid> tables;
  for (DictionaryScan row{dictionary_relation("table_entry")}; row.next();) {
    tables.push_back(DatumGetObjectId(row[kRelid]));
  }
  std::ranges::sort(tables);
  return tables;
}

std::vector<std::pair<Oid, core::Placement>> recorded_placements() {
  std::vector<std::pair<Oid, core::Placement>> records;
  for (DictionaryScan row{dictionary_relation("table_entry")}; row.next();) {
    records.emplace_back(DatumGetObjectId(row[kRelid]), core::decode<core::Placement>(row.bytes(kPlacement)));
  }
  return records;
}

void lock_placement(Oid relid, LOCKMODE mode) {
  call([=] { LockDatabaseObject(RelationRelationId, relid, kPlacementOfTable, mode); });
}

bool is_placement_changing(Oid relid) {
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, kPlacementOfTable);
  if (call([&] { return LockAcquire(&tag, ShareLock, false, true); }) == LOCKACQUIRE_NOT_AVAIL) return true;
  unlock_placement(relid, ShareLock);
  return false;
}

void unlock_placement(Oid relid, LOCKMODE mode) {
  UnlockDatabaseObject(RelationRelationId, relid, kPlacementOfTable, mode);
}

}  // namespace spindle::pg
