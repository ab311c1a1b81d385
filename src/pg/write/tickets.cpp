#include "pg/write/tickets.hpp"

#include <deque>

#include "pg/rows/remote_tid.hpp"

namespace spindle::pg {
namespace {

constexpr size_t kTicketsPerBlock = MaxHeapTuplesPerPage;

// Less per row than PostgreSQL's own queue of trigger events takes.
std::deque<ItemPointerData> places;

// Block 0 is left to unplaced_tid().
ItemPointerData& entry_of(const ItemPointerData& ticket) {
  const RowPlace number = place_of(&ticket);
  return places.at((number.block - 1) * kTicketsPerBlock + number.offset - 1);
}

}  // namespace

ItemPointerData issue_ticket() {
  const size_t number = places.size();
  places.push_back(unplaced_tid());
  return remote_tid(NodeId{}, RowPlace{{},
                                       static_cast<BlockNumber>(number / kTicketsPerBlock + 1),
                                       static_cast<OffsetNumber>(number % kTicketsPerBlock + 1)}
                                  .tid());
}

bool is_ticket(const ItemPointerData& tid) {
  return is_remote(&tid) && place_of(&tid).node == NodeId{} && !same_tid(tid, unplaced_tid());
}

void fill_ticket(const ItemPointerData& ticket, const ItemPointerData& tid) { entry_of(ticket) = tid; }

ItemPointerData redeem_ticket(const ItemPointerData& ticket) { return entry_of(ticket); }

void forget_tickets() { places.clear(); }

}  // namespace spindle::pg
