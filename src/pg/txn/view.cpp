#include "pg/txn/view.hpp"

#include "core/commit/global_id.hpp"
#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"
#include "pg/base/sql.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/txn/horizon.hpp"

extern "C" {
#include "storage/procarray.h"
}

namespace spindle::pg {
namespace {

using std::chrono::milliseconds;

// Nearly every transaction lands within this, so nobody asks what it wrote.
constexpr milliseconds kUsualFlight{100};
constexpr milliseconds kLongestDoubt{5000};

bool taking_view = false;

struct Prepared {
  core::GlobalId id;
  std::vector<Oid> written;
};

// Empty while it is still preparing, and once it has ended.
std::optional<Prepared> look_up(const Flight& flight) {
  const Scoped taking{taking_view, true};
  const TextRows rows = run_sql_as_site(
      "WITH held AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted) "
      "SELECT DISTINCT p.gid, r.relation FROM pg_prepared_xacts p JOIN held x ON x.transactionid = p.transaction "
      "LEFT JOIN held r ON r.virtualtransaction = x.virtualtransaction AND r.locktype = 'relation' "
      "AND r.mode NOT IN ('AccessShareLock', 'RowShareLock') WHERE p.transaction = $1::xid",
      {std::to_string(flight.xid)});
  const auto id = rows.empty() ? std::nullopt : core::GlobalId::parse(rows[0][0].value());
  // A user's own, from before the server started, takes its timestamp when it commits.
  if (!id && (!rows.empty() || !call([&] { return TransactionIdIsInProgress(flight.xid); }))) dismiss(flight);
  if (!id || !call([&] { return TransactionIdIsInProgress(flight.xid); })) return std::nullopt;
  Prepared prepared{*id, {}};
  for (const TextRow& row : rows) {
    if (row[1]) prepared.written.push_back(std::stoul(*row[1]));
  }
  return prepared;
}

std::optional<Oid> first_common(std::span<const Oid> one, std::span<const Oid> other) {
  const auto found = std::ranges::find_first_of(one, other);
  return found != one.end() ? std::optional{*found} : std::nullopt;
}

Error held_in_doubt(Oid table, const core::GlobalId& id) {
  return Error{ERRCODE_LOCK_NOT_AVAILABLE,
               fmt::format("table \"{}\" was written by a transaction that is in doubt", RelationName::of(table).name)}
      .detail(fmt::format("Transaction {} is prepared at node \"{}\".", id.to_string(), node_entry(this_node()).name))
      .hint(fmt::format("Check that node \"{}\", which decides it, is running.", node_entry(id.origin).name));
}

// Returns the tables that the transaction wrote if it is still in flight, which it may be only if none is read.
std::vector<Oid> await(const Flight& flight, Timestamp time, std::span<const Oid> tables) {
  if (flight.written && !first_common(tables, *flight.written)) return *flight.written;
  const auto deadline = std::chrono::steady_clock::now() + kLongestDoubt;
  while (!await_landing(flight, time, kUsualFlight)) {
    if (!flight.prepared) continue;
    const auto prepared = look_up(flight);
    if (!prepared) continue;
    note_written(flight, prepared->written);
    const auto table = first_common(tables, prepared->written);
    if (!table) return prepared->written;
    if (std::chrono::steady_clock::now() > deadline) throw held_in_doubt(*table, prepared->id);
  }
  return {};
}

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

void View::cover(std::span<const Oid> tables) {
  if (taken_ && !first_common(tables, in_doubt_)) return;
  observe_time(time_);
  std::vector<Oid> in_doubt;
  std::vector<TransactionId> skipped;
  for (const Flight& flight : flights_until(time_)) {
    if (may_skip_local_ && flight.extent == Extent::kLocal) {
      skipped.push_back(flight.xid);
    } else {
      std::ranges::copy(await(flight, time_, tables), std::back_inserter(in_doubt));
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
  in_doubt_ = std::move(in_doubt);
  taken_ = true;
}

void View::apply_to(Snapshot snapshot) const {
  const auto& [xmin, xmax, running, children, children_unlisted] = visibility_;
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

bool is_taking_view() { return taking_view; }

}  // namespace spindle::pg
