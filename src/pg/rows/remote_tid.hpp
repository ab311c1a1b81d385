// The ctid by which an origin knows a row that is stored at another node.
//
// It is the row's own ctid, with the node's id in bits that a heap never uses and the block number's top bit set. So
// it needs no map, however many rows a statement touches, and a row has the same one in every scan.
#pragma once

#include <cstring>
#include <tuple>

#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

struct RowPlace {
  NodeId node{};
  BlockNumber block = 0;
  OffsetNumber offset = 0;

  static RowPlace of(NodeId node, const ItemPointerData& stored_at);
  // As its node knows it, and as this site does.
  [[nodiscard]] ItemPointerData tid() const;
  [[nodiscard]] ItemPointerData tid_here() const;

  static auto fields(auto& self) { return std::tie(self.node, self.block, self.offset); }
};

inline bool same_tid(const ItemPointerData& one, const ItemPointerData& other) {
  return std::memcmp(&one, &other, sizeof one) == 0;
}

// For a row that has been accepted but has not yet reached its node.
ItemPointerData unplaced_tid();

// Throws past the limits: 1 TB of one table at one node, and node ids up to 2047.
ItemPointerData remote_tid(NodeId node, const ItemPointerData& stored_at);
bool is_remote(const ItemPointerData* tid);
RowPlace place_of(const ItemPointerData* tid);

// A scan hands its current row to the UPDATE above it, which would otherwise ask the node for it again.
void offer_row(Oid relid, const ItemPointerData& tid, TupleTableSlot* row);
void withdraw_row(const TupleTableSlot* row);
TupleTableSlot* offered_row(Oid relid, const ItemPointerData& tid);

}  // namespace spindle::pg
