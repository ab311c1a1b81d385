#include "pg/rows/remote_tid.hpp"

#include <bit>

#include "pg/base/error.hpp"

namespace spindle::pg {
namespace {

constexpr BlockNumber kRemoteBit = BlockNumber{1} << 31;
constexpr int kBlockBits = 27;
constexpr int kOffsetBits = std::bit_width(unsigned{MaxHeapTuplesPerPage});
constexpr int kNodeBitsInOffset = 16 - kOffsetBits;
constexpr int kNodeBits = kNodeBitsInOffset + 31 - kBlockBits;

constexpr uint32_t low_bits(uint32_t value, int count) { return value & ((uint32_t{1} << count) - 1); }

struct {
  Oid relid = InvalidOid;
  ItemPointerData tid{};
  TupleTableSlot* row = nullptr;
} offered;

}  // namespace

ItemPointerData RowPlace::tid() const {
  ItemPointerData tid;
  ItemPointerSet(&tid, block, offset);
  return tid;
}

ItemPointerData RowPlace::tid_here() const { return node == this_node() ? tid() : remote_tid(node, tid()); }

RowPlace RowPlace::of(NodeId node, const ItemPointerData& stored_at) {
  return {node, ItemPointerGetBlockNumberNoCheck(&stored_at), stored_at.ip_posid};
}

ItemPointerData unplaced_tid() { return RowPlace{{}, kRemoteBit, 1}.tid(); }

ItemPointerData remote_tid(NodeId node, const ItemPointerData& stored_at) {
  const auto id = static_cast<uint32_t>(node);
  const BlockNumber block = ItemPointerGetBlockNumberNoCheck(&stored_at);
  if (block >> kBlockBits != 0 || id >> kNodeBits != 0) {
    throw Error{ERRCODE_PROGRAM_LIMIT_EXCEEDED, "a row at another node is beyond what a ctid can address"}.detail(
        fmt::format("The limits are {} pages of one table at one node, and node ids below {}.", 1 << kBlockBits,
                    1 << kNodeBits));
  }
  const auto offset = static_cast<OffsetNumber>(low_bits(id, kNodeBitsInOffset) << kOffsetBits | stored_at.ip_posid);
  return RowPlace{{}, kRemoteBit | (id >> kNodeBitsInOffset) << kBlockBits | block, offset}.tid();
}

bool is_remote(const ItemPointerData* tid) {
  return tid->ip_posid != InvalidOffsetNumber && (ItemPointerGetBlockNumberNoCheck(tid) & kRemoteBit) != 0;
}

RowPlace place_of(const ItemPointerData* tid) {
  if (!is_remote(tid)) return RowPlace::of(this_node(), *tid);
  const BlockNumber block = ItemPointerGetBlockNumberNoCheck(tid) & ~kRemoteBit;
  return {NodeId{(block >> kBlockBits) << kNodeBitsInOffset | tid->ip_posid >> kOffsetBits},
          low_bits(block, kBlockBits), static_cast<OffsetNumber>(low_bits(tid->ip_posid, kOffsetBits))};
}

void offer_row(Oid relid, const ItemPointerData& tid, TupleTableSlot* row) { offered = {relid, tid, row}; }

void withdraw_row(const TupleTableSlot* row) {
  if (offered.row == row) offered = {};
}

TupleTableSlot* offered_row(Oid relid, const ItemPointerData& tid) {
  return offered.relid == relid && same_tid(offered.tid, tid) ? offered.row : nullptr;
}

}  // namespace spindle::pg
