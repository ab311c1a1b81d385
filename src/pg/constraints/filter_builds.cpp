#include "pg/constraints/filter_builds.hpp"

#include <cstring>

#include "pg/base/names.hpp"
#include "pg/catalog/images.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/constraints/filter_store.hpp"
#include "pg/constraints/filters.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "access/heapam.h"
#include "catalog/index.h"
#include "storage/procarray.h"
}

namespace spindle::pg {
namespace {

using filter_store::Label;

struct Build {
  RelationName table;
  IndexName index;
  uint64_t generation = 0;
  Timestamp begun = 0;
  uint64_t words = 0;

  static auto fields(auto& self) { return std::tie(self.table, self.index, self.generation, self.begun, self.words); }
};

// What a request about a build refers to at this site.
struct Subject {
  explicit Subject(core::Reader& request)
      : build(request.get<Build>()),
        table(build.table.resolve(AccessShareLock), NoLock),
        index(counterpart(table.get(), build.index)) {
    if (!index) throw Error{ERRCODE_OBJECT_IN_USE, fmt::format("index \"{}\" is not at every node", build.index.name)};
  }

  Build build;
  OpenRelation table;
  ConstraintIndexPtr index;
};

// Visits every row that is live now or may become so. A dirty snapshot would miss one that is updated meanwhile.
void scan_rows(Relation table, const std::function<void(TupleTableSlot*)>& visit) {
  Snapshot start = call([] { return RegisterSnapshot(GetLatestSnapshot()); });
  SnapshotData not_dead{.snapshot_type = SNAPSHOT_NON_VACUUMABLE, .vistest = GlobalVisTestFor(table)};
  TupleTableSlot* row = call([=] { return table_slot_create(table, nullptr); });
  TableScanDesc scan = call([&] { return table_beginscan(table, &not_dead, 0, nullptr); });
  const OwnedContext scratch;
  while (call([=] { return table_scan_getnextslot(scan, ForwardScanDirection, row); })) {
    const bool counts = call([=] {
      const TransactionId writer = HeapTupleHeaderGetXmin(ExecFetchSlotHeapTuple(row, false, nullptr)->t_data);
      return XidInMVCCSnapshot(writer, start) || table_tuple_satisfies_snapshot(table, row, start);
    });
    const Scoped in{CurrentMemoryContext, scratch.get()};
    if (counts) visit(row);
    MemoryContextReset(scratch.get());
  }
  call([=] {
    table_endscan(scan);
    ExecDropSingleTupleTableSlot(row);
    UnregisterSnapshot(start);
  });
}

std::string_view bytes_of(const std::vector<uint64_t>& words) {
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint64_t)};
}

std::vector<uint64_t> words_of(std::string_view bytes) {
  std::vector<uint64_t> words(bytes.size() / sizeof(uint64_t));
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

void tell_if_ready(core::Reader& request, core::Writer& reply) {
  const Subject subject{request};
  bool ready = false;
  filter_store::with_filter(subject.index->id, LW_SHARED, [&](const Label& label, core::ValueFilter filter) {
    ready = label.generation == subject.build.generation && label.complete != 0 && label.pairs <= filter.capacity();
  });
  reply.put(ready);
}

void count_rows(core::Reader& request, core::Writer& reply) {
  uint64_t rows = 0;
  scan_rows(Subject{request}.table.get(), [&](TupleTableSlot* /*row*/) { ++rows; });
  reply.put(rows);
}

void begin(core::Reader& request, core::Writer& reply) {
  const Subject subject{request};
  const Build& build = subject.build;
  adjust_image(subject.table->rd_id, request.get<core::Placement>());
  reply.put(filter_store::create({subject.index->id, build.generation, build.begun}, build.words));
}

// Whether every writer whose origin this is maintains the index. The lock is that of drop_filters().
void tell_if_maintained(core::Reader& request, core::Writer& reply) {
  const Oid index = Subject{request}.index->id;
  const bool locked = call([=] { return ConditionalLockRelationOid(index, ShareUpdateExclusiveLock); });
  reply.put(locked && call([=] { return get_index_isvalid(index); }));
  if (locked) UnlockRelationOid(index, ShareUpdateExclusiveLock);
}

void hash_rows(core::Reader& request, core::Writer& reply) {
  const Subject subject{request};
  const ConstraintIndex& index = *subject.index;
  const ActingAs owner{subject.table->rd_rel->relowner, SECURITY_RESTRICTED_OPERATION};
  std::vector<uint64_t> words(subject.build.words);
  IndexValues entry;
  scan_rows(subject.table.get(), [&, self = this_node()](TupleTableSlot* row) {
    for (size_t i = 0; i < index.hashed.size(); ++i) {
      entry.values[i] = call([&] { return slot_getattr(row, index.hashed[i].attribute, &entry.nulls[i]); });
    }
    const auto hash = hash_entry(index, entry.values.data(), entry.nulls.data());
    if (hash) core::ValueFilter{words}.add(self, *hash);
  });
  reply.append(bytes_of(words));
}

// The clock has passed the deletion of every row that the scans left out.
void finish(core::Reader& request, core::Writer& /*reply*/) {
  const Subject subject{request};
  const auto rows = request.get<uint64_t>();
  const std::vector<uint64_t> words = words_of(request.rest());
  const Timestamp now = new_timestamp();
  filter_store::with_filter(subject.index->id, LW_EXCLUSIVE, [&](Label& label, core::ValueFilter filter) {
    if (label.begun != subject.build.begun) return;
    filter.add_all(words);
    label.pairs += rows;
    label.complete = now;
  });
}

const Service kIsReady{"filter.is_ready", tell_if_ready};
const Service kCountRows{"filter.count_rows", count_rows};
const Service kBegin{"filter.begin", begin};
const Service kIsMaintained{"filter.is_maintained", tell_if_maintained};
const Service kHashRows{"filter.hash_rows", hash_rows};
const Service kFinish{"filter.finish", finish};
const Service kDrop{"filter.drop", [](core::Reader& request, core::Writer& /*reply*/) {
                      const OpenRelation table{request.get<RelationName>().resolve(AccessShareLock), NoLock};
                      if (const auto index = counterpart(table.get(), request.get<IndexName>()))
                        filter_store::drop(index->id);
                    }};

bool all_say_yes(const Service& service, std::span<const NodeId> nodes, const auto&... request) {
  return std::ranges::all_of(service.call_each(nodes, core::encode(request...), Stay::kNo), core::decode<bool>);
}

// Returns false if a node has no room for it.
bool run(Build build, const core::Placement& placement) {
  const std::vector<NodeId> nodes = placement.nodes();
  uint64_t rows = 0;
  for (const std::string& reply : kCountRows.call_each(nodes, core::encode(build), Stay::kNo)) {
    rows += core::decode<uint64_t>(reply);
  }
  build.words = core::ValueFilter::words_for(rows);
  const bool has_room = all_say_yes(kBegin, nodes, build, placement);
  if (!has_room || !all_say_yes(kIsMaintained, all_nodes(), build)) {
    kDrop.call_each(nodes, core::encode(build.table, build.index), Stay::kNo);
    return has_room;
  }
  std::vector<uint64_t> sum(build.words);
  for (const NodeId node : nodes) {
    core::ValueFilter{sum}.add_all(words_of(kHashRows.call(node, core::encode(build), Stay::kNo)));
  }
  kFinish.call_each(nodes, core::encode(build, rows).append(bytes_of(sum)), Stay::kNo);
  return true;
}

}  // namespace

FilterState renew_filters(Oid relid) {
  const OpenRelation table{relid, AccessShareLock};
  const LayoutPtr record = recorded_layout(relid);
  const std::vector<NodeId> nodes = record->placement().nodes();
  FilterState state = FilterState::kNoneNeeded;
  for (const ConstraintIndexes all = constraint_indexes_of(table.get()); const ConstraintIndexPtr& index : *all) {
    if (nodes.size() == 1 || index->hashed.empty() || !call([&] { return get_index_isvalid(index->id); })) continue;
    const Build build{RelationName::of(relid), index->name_elsewhere(), generation_of(record->placement()),
                      new_timestamp()};
    const bool has_room = all_say_yes(kIsReady, nodes, build) || run(build, record->placement());
    state = std::max(state, has_room ? FilterState::kReady : FilterState::kNoRoom);
  }
  return state;
}

void drop_filters(Oid index) {
  const Oid relid = call([=] { return IndexGetRelation(index, true); });
  if (storage_of(relid) == Storage::kOrdinary) return;
  const OpenRelation table{relid, ShareUpdateExclusiveLock};
  const OpenRelation locked{index, ShareUpdateExclusiveLock};
  const ConstraintIndexPtr described = constraint_index(table.get(), index);
  if (!described || described->hashed.empty()) return;
  kDrop.call_each(all_nodes(), core::encode(RelationName::of(relid), described->name_elsewhere()), Stay::kNo);
}

}  // namespace spindle::pg
