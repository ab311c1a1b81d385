#include "pg/write/new_rows.hpp"

#include <map>

#include "pg/remote/unreachable.hpp"
#include "pg/rows/stored_table.hpp"
#include "pg/write/parent_locks.hpp"
#include "pg/write/remote_rows.hpp"
#include "pg/write/row_services.hpp"

extern "C" {
#include "storage/bufmgr.h"
}

namespace spindle::pg {
namespace {

// Runs grow while they are used up, so that one that is forgotten early has cost little.
constexpr size_t kShortestRun = 16;
constexpr size_t kLongestRun = 4096;
constexpr size_t kRunGrowth = 4;
constexpr size_t kMostRuns = 64;

// From `first` to the end of its page.
std::vector<OffsetNumber> inserted_by_us(Relation table, const WireTid& first) {
  std::vector<OffsetNumber> offsets;
  offsets.reserve(MaxHeapTuplesPerPage);
  call([&] {
    const Buffer buffer = ReadBuffer(table, first.block);
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    Page page = BufferGetPage(buffer);
    const auto last = static_cast<OffsetNumber>(PageGetMaxOffsetNumber(page));
    for (OffsetNumber offset = first.offset; offset <= last; ++offset) {
      ItemId item = PageGetItemId(page, offset);
      if (!ItemIdIsNormal(item)) continue;
      const auto* header = reinterpret_cast<HeapTupleHeader>(PageGetItem(page, item));
      if ((header->t_infomask & HEAP_UPDATED) == 0 &&
          TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header))) {
        offsets.push_back(offset);
      }
    }
    UnlockReleaseBuffer(buffer);
  });
  return offsets;
}

// RowRequest, the most rows -> RowVersions, in the order of their ctids.
void fetch_run(core::Reader& request, core::Writer& reply) {
  const auto first = request.get<RowRequest>();
  auto wanted = request.get<uint64_t>();
  StoredTable table{first.table.resolve(AccessShareLock)};
  TupleTableSlot* row = table.make_slot();
  const BlockNumber blocks = call([&] { return RelationGetNumberOfBlocks(table.relation()); });
  core::Writer values;
  for (WireTid from = first.tid; from.block < blocks; from = {from.block + 1, FirstOffsetNumber}) {
    const std::vector<OffsetNumber> offsets = inserted_by_us(table.relation(), from);
    if (offsets.empty()) return;
    for (const OffsetNumber offset : offsets) {
      ItemPointerData tid = WireTid{from.block, offset}.get();
      call([&] { GetHeapamTableAmRoutine()->tuple_fetch_row_version(table.relation(), &tid, SnapshotAny, row); });
      values.clear();
      table.codec().write(row, values);
      reply.put(RowVersion{WireTid::of(tid), true, RowHeader::of(row), values.bytes()});
      if (--wanted == 0 || reply.size() >= kBlockBytes) return;
    }
  }
}

const Service kFetchRun{"row.fetch_run", fetch_run};

struct Run {
  std::string bytes;
  std::vector<RowVersion> rows;
  std::vector<bool> parents_held;  // Empty until it is asked for.

  [[nodiscard]] std::optional<size_t> find(const RowPlace& place) const {
    const auto order = [](const RowVersion& row) { return std::pair{row.tid.block, row.tid.offset}; };
    const auto found = std::ranges::lower_bound(rows, std::pair{place.block, place.offset}, {}, order);
    if (found == rows.end() || !same_tid(found->tid.get(), place.tid())) return std::nullopt;
    return found - rows.begin();
  }
};

std::map<std::pair<Oid, NodeId>, Run> runs;

// It lacks the row if that is not a new one.
Run& run_with(Oid relid, const RowPlace& place) {
  if (runs.size() > kMostRuns) runs.clear();
  Run& run = runs[{relid, place.node}];
  if (run.find(place)) return run;
  const uint64_t length = std::clamp(run.rows.size() * kRunGrowth, kShortestRun, kLongestRun);
  run = {};
  run.bytes = reach(place.node, relid, [&] {
    return kFetchRun.call(place.node,
                          core::encode(RowRequest{RelationName::of(relid), WireTid::of(place.tid())}, length));
  });
  for (core::Reader in{run.bytes}; !in.done();) run.rows.push_back(in.get<RowVersion>());
  return run;
}

}  // namespace

void fetch_new_row(Relation table, const ItemPointerData& tid, TupleTableSlot* row) {
  const RowPlace place = place_of(&tid);
  const Run& run = run_with(RelationGetRelid(table), place);
  const auto position = run.find(place);
  if (!position) throw Error{ERRCODE_INTERNAL_ERROR, "a new row is missing at its node"};
  remote_row::store(table, place.node, run.rows[*position], row, true);
}

bool has_parents_held(Relation table, TupleTableSlot* row) {
  if (RowHeader::of(row).from_update) return false;
  const RowPlace place = place_of(&row->tts_tid);
  Run& run = run_with(RelationGetRelid(table), place);
  const auto position = run.find(place);
  if (!position) return false;
  if (run.parents_held.empty()) {
    std::vector<std::string_view> rows(run.rows.size());
    std::ranges::transform(run.rows, rows.begin(), &RowVersion::values);
    run.parents_held = lock_parents(table, rows);
  }
  return run.parents_held[*position];
}

void forget_new_rows() { runs.clear(); }

}  // namespace spindle::pg
