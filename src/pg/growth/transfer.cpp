#include "pg/growth/transfer.hpp"

#include <deque>

#include "pg/base/names.hpp"
#include "pg/growth/locks.hpp"
#include "pg/growth/owner.hpp"
#include "pg/growth/scans.hpp"
#include "pg/remote/service.hpp"
#include "pg/rows/stored_table.hpp"

extern "C" {
#include "access/heapam.h"
}

namespace spindle::pg {
namespace {

// At the source: the rows of the latest claim that are still to be taken, in physical order.
std::deque<ItemPointerData> claimed;

core::Increment claim_any(const TableReader& table, const Claim& claim) {
  core::Increment increment;
  const auto take = [&](TupleTableSlot* row) {
    increment.took_all = std::ssize(claimed) < claim.rows;
    if (increment.took_all) claimed.push_back(row->tts_tid);
    return increment.took_all;
  };
  table.scan(take, claim.first_block);
  return increment;
}

core::Increment claim_lowest(const TableReader& table, const Layout& layout, const Claim& claim) {
  core::Increment increment;
  const Oid index = table.index_on_key(layout);
  if (index == InvalidOid) {
    table.scan([&](TupleTableSlot* row) {
      if (layout.segment_of(row) == claim.segment) claimed.push_back(row->tts_tid);
      return true;
    });
    return increment;
  }
  KeptKey last_wanted{table.relation(), layout};
  table.scan_index(index, layout, *claim.segment, [&](TupleTableSlot* row) {
    if (!last_wanted.empty() && !last_wanted.equals_key_of(row)) {
      increment = {.took_all = false, .rest = layout.key_of(row)};
      return false;
    }
    claimed.push_back(row->tts_tid);
    if (std::ssize(claimed) == claim.rows) last_wanted.keep(row);
    return true;
  });
  std::ranges::sort(claimed, {}, [](const ItemPointerData& place) {
    return std::pair{ItemPointerGetBlockNumberNoCheck(&place), place.ip_posid};
  });
  return increment;
}

const Service kClaim{"growth.claim", [](core::Reader& request, core::Writer& reply) {
                       const Oid relid = request.get<RelationName>().resolve(RowExclusiveLock);
                       const Layout layout{relid, request.get<core::Placement>()};
                       const auto claim = request.get<Claim>();
                       const TableReader table{relid};
                       const AsOwner owner{table.relation()};
                       claimed.clear();
                       auto increment = claim.segment ? claim_lowest(table, layout, claim) : claim_any(table, claim);
                       increment.rows = std::ssize(claimed);
                       reply.put(increment, claimed.empty() ? 0 : ItemPointerGetBlockNumberNoCheck(&claimed.back()));
                     }};

// Marked like a row that changed partition. A writer whose snapshot still shows it here then fails at any isolation
// level, where after a plain delete it would go on as if the row were gone.
void delete_as_moved(Relation table, ItemPointer place) {
  TM_FailureData failure{};
  const TM_Result result =
      call([&] { return heap_delete(table, place, GetCurrentCommandId(true), InvalidSnapshot, true, &failure, true); });
  if (result != TM_Ok) throw Error{ERRCODE_T_R_SERIALIZATION_FAILURE, "a row changed while it was being moved"};
}

// Deletes claimed rows until they fill a block.
void take_block(Oid relid, core::Writer& block) {
  StoredTable table{relid};
  const AsOwner owner{table.relation()};
  TupleTableSlot* row = table.make_slot();
  const OwnedContext memory;
  const Scoped in{CurrentMemoryContext, memory.get()};
  for (; !claimed.empty() && block.size() < kBlockBytes; claimed.pop_front()) {
    ItemPointer place = &claimed.front();
    const auto fetch = GetHeapamTableAmRoutine()->tuple_fetch_row_version;
    if (!call([&] { return fetch(table.relation(), place, SnapshotAny, row); })) {
      throw Error{ERRCODE_T_R_SERIALIZATION_FAILURE, "a row vanished while it was being moved"};
    }
    table.codec().write(row, block);
    delete_as_moved(table.relation(), place);
    check_for_interrupts();
  }
}

struct BlockHeader {
  bool is_last = false;
  bool writers_wait = false;

  static auto fields(auto& self) { return std::tie(self.is_last, self.writers_wait); }
};

const Service kTake{"growth.take", [](core::Reader& request, core::Writer& reply) {
                      const Oid relid = request.get<RelationName>().resolve(RowExclusiveLock);
                      core::Writer block;
                      take_block(relid, block);
                      call(CommandCounterIncrement);
                      reply.put(BlockHeader{claimed.empty(), claimed.empty() && has_writers(relid)}, block.bytes());
                    }};

const Service kStore{"growth.store", [](core::Reader& request, core::Writer& /*reply*/) {
                       StoredTable table{request.get<RelationName>().resolve(RowExclusiveLock)};
                       const AsOwner owner{table.relation()};
                       table.insert(request.get<std::string_view>(), call([] { return GetCurrentCommandId(true); }));
                       call(CommandCounterIncrement);
                     }};

}  // namespace

Transferred transfer(Oid relid, const core::Placement& placement, const Claim& claim, NodeId source,
                     NodeId destination) {
  constexpr size_t kBlocksUnderWay = 4;
  const RelationName name = RelationName::of(relid);
  const std::string answer = kClaim.call(source, core::encode(name, placement, claim));
  core::Reader claim_result{answer};
  Transferred result{claim_result.get<core::Increment>(), claim_result.get<BlockNumber>()};
  if (result.increment.rows == 0) return result;

  // The two ends work at the same time. A call to this node runs in place, so the other node is asked first.
  const auto take = [&] { return kTake.send(source, core::encode(name)); };
  std::deque<Reply> storing;
  for (std::optional<Reply> next = take(); next;) {
    const Reply taken = *std::exchange(next, std::nullopt);
    core::Reader in{taken.get()};
    const auto header = in.get<BlockHeader>();
    if (!header.is_last && source != this_node()) next = take();
    storing.push_back(kStore.send(destination, core::encode(name, in.get<std::string_view>())));
    if (!header.is_last && !next) next = take();
    for (; storing.size() > (next ? kBlocksUnderWay : 0); storing.pop_front()) storing.front().wait();
    result.writers_wait = header.writers_wait;
  }
  return result;
}

}  // namespace spindle::pg
