#include "pg/sequences/entries.hpp"

#include <array>
#include <set>
#include <unordered_map>

#include "pg/base/handles.hpp"
#include "pg/base/relation_changes.hpp"

extern "C" {
#include "catalog/indexing.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
}

namespace spindle::pg {
namespace {

constexpr const char* kTable = "sequence_entry";
constexpr AttrNumber kRelidColumn = 1;
constexpr AttrNumber kHomeColumn = 2;

std::unordered_map<Oid, std::optional<NodeId>> cached_homes;
std::set<Oid> found_at_home;

struct Entry {
  Oid sequence;
  NodeId home;
  ItemPointerData place;
};

// The latest entries: all of them, or that of one sequence.
std::vector<Entry> read_entries(std::optional<Oid> sequence) {
  const Oid relid = dictionary_relation(kTable);
  if (relid == InvalidOid) return {};
  const OpenRelation table{relid, AccessShareLock};
  const Oid index = dictionary_relation("sequence_entry_pkey");
  ScanKeyData key{};
  SysScanDesc scan = call([&] {
    if (sequence) ScanKeyInit(&key, kRelidColumn, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(*sequence));
    return systable_beginscan(table.get(), index, index != InvalidOid, nullptr, sequence ? 1 : 0, &key);
  });
  std::vector<Entry> entries;
  while (HeapTuple row = call([=] { return systable_getnext(scan); })) {
    const auto column = [&](AttrNumber number) {
      bool is_null = false;
      return DatumGetUInt32(heap_getattr(row, number, table->rd_att, &is_null));
    };
    entries.push_back({column(kRelidColumn), NodeId{column(kHomeColumn)}, row->t_self});
  }
  call([=] { systable_endscan(scan); });
  return entries;
}

void on_relation_change(Oid relid) {
  if (relid == InvalidOid) {
    cached_homes.clear();
  } else {
    cached_homes.erase(relid);
  }
}

}  // namespace

std::optional<NodeId> home_of(Oid sequence) {
  if (!is_scalable_database()) return std::nullopt;
  if (const auto cached = cached_homes.find(sequence); cached != cached_homes.end()) return cached->second;
  const auto entries = read_entries(sequence);
  const auto home = entries.empty() ? std::nullopt : std::optional{entries.front().home};
  cached_homes.emplace(sequence, home);
  if (home == this_node()) found_at_home.insert(sequence);
  return home;
}

bool has_home_elsewhere(Oid sequence) {
  const auto home = home_of(sequence);
  return home && *home != this_node();
}

std::map<Oid, NodeId> sequence_homes() {
  std::map<Oid, NodeId> homes;
  for (const Entry& entry : read_entries(std::nullopt)) homes.emplace(entry.sequence, entry.home);
  return homes;
}

std::vector<Oid> sequences_found_at_home() { return {found_at_home.begin(), found_at_home.end()}; }

void record_home(Oid sequence, NodeId home) {
  forget_home(sequence);
  const OpenRelation table{dictionary_relation(kTable), RowExclusiveLock};
  std::array values{ObjectIdGetDatum(sequence), UInt32GetDatum(static_cast<uint32_t>(home))};
  std::array nulls{false, false};
  call([&] {
    CatalogTupleInsert(table.get(), heap_form_tuple(table->rd_att, values.data(), nulls.data()));
    CacheInvalidateRelcacheByRelid(sequence);
    CommandCounterIncrement();
  });
}

void forget_home(Oid sequence) {
  for (Entry& entry : read_entries(sequence)) {
    const OpenRelation table{dictionary_relation(kTable), RowExclusiveLock};
    call([&] { CatalogTupleDelete(table.get(), &entry.place); });
  }
}

void install_sequence_entries() { watch_relations(on_relation_change); }

}  // namespace spindle::pg
