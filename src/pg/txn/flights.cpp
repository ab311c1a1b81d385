#include "pg/txn/flights.hpp"

#include "core/commit/global_id.hpp"
#include "pg/base/names.hpp"
#include "pg/base/sql.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/reads/version_search.hpp"

extern "C" {
#include "access/subtrans.h"
#include "storage/proc.h"
#include "storage/procarray.h"
}

namespace spindle::pg {
namespace {

using std::chrono::milliseconds;

// Nearly every transaction lands within this, so nobody asks what it wrote.
constexpr milliseconds kUsualFlight{100};
constexpr milliseconds kLongestDoubt{5000};

bool looking_up = false;

struct Prepared {
  core::GlobalId id;
  std::vector<Oid> written;
};

// Empty while it is still preparing, and once it has ended.
std::optional<Prepared> look_up(const Flight& flight) {
  const Scoped looking{looking_up, true};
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

Error held_in_doubt(Oid table, const core::GlobalId& id) {
  return Error{ERRCODE_LOCK_NOT_AVAILABLE, fmt::format("a row of \"{}\" was written by a transaction that is in doubt",
                                                       RelationName::of(table).name)}
      .detail(fmt::format("Transaction {} is prepared at node \"{}\".", id.to_string(), node_entry(this_node()).name))
      .hint(fmt::format("Check that node \"{}\", which decides it, is running.", node_entry(id.origin).name));
}

// Adds the transactions in progress that wrote any of the rows. Returns false if it gave up after `most` versions.
bool find_writers(Oid relid, const core::RowSet& rows, size_t most, std::set<TransactionId>& writers) {
  const OpenRelation table{relid, AccessShareLock};
  SnapshotData dirty{};
  InitDirtySnapshot(dirty);
  const auto is_being_written = [&](TupleTableSlot* version) {
    table_tuple_satisfies_snapshot(table.get(), version, &dirty);
    return TransactionIdIsValid(dirty.xmin) || TransactionIdIsValid(dirty.xmax);
  };
  const auto note = [&](TupleTableSlot* /*version*/) {
    const TransactionId writer = TransactionIdIsValid(dirty.xmin) ? dirty.xmin : dirty.xmax;
    writers.insert(call([=] { return SubTransGetTopmostTransaction(writer); }));
  };
  return VersionSearch{table.get(), nullptr}.run(rows.boxes(), is_being_written, note, most);
}

// One of the tables in which the transaction wrote a row that is read.
std::optional<Oid> table_in_the_way(const Flight& flight, std::span<const Oid> written, const Reads& reads) {
  for (const auto& [relid, rows] : reads.rows()) {
    if (std::ranges::count(written, relid) == 0) continue;
    std::set<TransactionId> writers;
    find_writers(relid, rows, SIZE_MAX, writers);
    if (writers.contains(flight.xid)) return relid;
  }
  return std::nullopt;
}

}  // namespace

Reads Reads::whole_table(Oid relid) {
  return Reads{[=] { return RowsByTable{{relid, core::RowSet::all()}}; }};
}

Reads Reads::of_plan(const PlannedStmt* statement, ParamListInfo parameters) {
  return Reads{[=] {
    RowsByTable rows = rows_scanned(statement, parameters);
    std::erase_if(rows, [](const auto& entry) { return storage_of(entry.first) == Storage::kOrdinary; });
    return rows;
  }};
}

const RowsByTable& Reads::rows() const {
  if (find_) rows_ = std::exchange(find_, nullptr)();
  return rows_;
}

bool await_flight(const Flight& flight, Timestamp time, const Reads& reads) {
  std::optional<Oid> table = flight.written ? table_in_the_way(flight, *flight.written, reads) : std::nullopt;
  // It may have ended just now, and then its rows no longer show as being written.
  const auto has_landed = [&] { return await_landing(flight, time, {}); };
  if (flight.written && !table) return has_landed();
  const auto patience = LockTimeout > 0 ? std::min(kLongestDoubt, milliseconds{LockTimeout}) : kLongestDoubt;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!await_landing(flight, time, kUsualFlight)) {
    const auto prepared = flight.prepared ? look_up(flight) : std::nullopt;
    if (!prepared) continue;
    note_written(flight, prepared->written);
    if (!table) table = table_in_the_way(flight, prepared->written, reads);
    if (!table) return has_landed();
    if (std::chrono::steady_clock::now() > deadline) throw held_in_doubt(*table, prepared->id);
  }
  return true;
}

void await_prepared_writers(const Reads& reads) {
  // Past this many versions, it is cheaper to wait for everyone than to see who wrote them.
  constexpr size_t kQuickLook = 200;
  constexpr Timestamp kEver = std::numeric_limits<Timestamp>::max();
  if (!has_prepared_flights()) return;
  const std::vector<Flight> flights = flights_until(kEver);
  std::set<TransactionId> writers;
  const bool known = std::ranges::all_of(
      reads.rows(), [&](const auto& entry) { return find_writers(entry.first, entry.second, kQuickLook, writers); });
  for (const Flight& flight : flights) {
    if (flight.prepared && (!known || writers.contains(flight.xid))) await_flight(flight, kEver, reads);
  }
}

bool is_looking_up_flight() { return looking_up; }

}  // namespace spindle::pg
