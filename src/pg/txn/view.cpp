#include "pg/txn/view.hpp"

#include "pg/base/handles.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/txn/horizon.hpp"

extern "C" {
#include "storage/procarray.h"
}

namespace spindle::pg {
namespace {

Error too_old() {
  return Error{ERRCODE_T_R_SERIALIZATION_FAILURE,
               fmt::format("the snapshot is too old for node \"{}\"", node_entry(this_node()).name)}
      .detail(
          "Since it was taken, the node has restarted, lost touch with this session's node, or committed more "
          "transactions than it remembers.")
      .hint("Run the transaction again.");
}

// The snapshot's array is part of its allocation, and may be too short.
void overwrite(TransactionId*& array, size_t old_size, const std::vector<TransactionId>& xids) {
  if (array == nullptr || xids.size() > old_size) {
    array = static_cast<TransactionId*>(
        call([&] { return MemoryContextAlloc(TopTransactionContext, xids.size() * sizeof(TransactionId)); }));
  }
  std::ranges::copy(xids, array);
}

}  // namespace

void View::cover(const Reads& reads) {
  if (exact_) return;
  observe_time(time_);
  bool exact = true;
  std::vector<TransactionId> skipped;
  for (const Flight& flight : flights_until(time_)) {
    if (may_skip_local_ && flight.extent == Extent::kLocal) {
      skipped.push_back(flight.xid);
    } else if (!await_flight(flight, time_, reads)) {
      exact = false;
    }
  }
  core::Visibility visibility = present_visibility();
  if (!taken_) {
    std::erase_if(skipped, [&](TransactionId xid) { return visibility.sees(xid); });
    skipped_ = std::move(skipped);
  } else {
    for (const TransactionId xid : skipped_) visibility.hide(xid, true);
  }
  if (!rewind(visibility, time_) || std::ssize(visibility.running) > GetMaxSnapshotXidCount() ||
      !hold_rows_from(visibility.xmin)) {
    throw too_old();
  }
  visibility_ = std::move(visibility);
  exact_ = exact;
  taken_ = true;
}

void show(const core::Visibility& visibility, Snapshot snapshot) {
  const auto& [xmin, xmax, running, children, children_unlisted] = visibility;
  if (!running.empty()) overwrite(snapshot->xip, snapshot->xcnt, running);
  if (!children.empty()) overwrite(snapshot->subxip, snapshot->subxcnt, children);
  snapshot->xmax = xmax;
  snapshot->xcnt = running.size();
  snapshot->subxcnt = static_cast<int32>(children.size());
  snapshot->suboverflowed = children_unlisted;
}

core::Visibility present_visibility() {
  static SnapshotData present{};
  call([] { GetSnapshotData(&present); });
  return {present.xmin,
          present.xmax,
          {present.xip, present.xip + present.xcnt},
          {present.subxip, present.subxip + present.subxcnt},
          present.suboverflowed};
}

}  // namespace spindle::pg
