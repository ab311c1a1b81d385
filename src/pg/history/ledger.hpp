// When this site's transactions committed, and which are about to.
//
// A transaction takes its timestamp before it becomes visible, and is in flight until it has. One that prepares
// for another site is in flight from then on, with a time that its commit will not be earlier than.
#pragma once

#include "core/snapshot/commit_log.hpp"
#include "pg/base/postgres.hpp"
#include "pg/history/clock.hpp"

namespace spindle::pg {

// Whether a transaction has parts at other sites.
enum class Extent : uint8_t { kLocal, kDistributed };

// For the current transaction, which has an xid and will write no more.
Timestamp stamp_commit(Extent extent);
void stamp_prepare();
// When it has committed or aborted; or else, once it is prepared, leave_prepared().
void end_flight(bool committed) noexcept;
void leave_prepared() noexcept;

// Commits a prepared transaction at its origin's timestamp, or without one rolls it back.
void finish_prepared(const std::string& gid, TransactionId xid, std::optional<Timestamp> commit_time);
// For a user's own prepared transaction, which this backend is about to commit.
Timestamp stamp_commit_of(TransactionId prepared, Extent extent);
// A prepared transaction is not in flight while it is parked. Its origin unparks it before taking its timestamp.
void park(TransactionId prepared);
void unpark(TransactionId prepared);

// InvalidTransactionId if nothing is prepared under that name.
TransactionId prepared_xid(const std::string& gid);

// Called in each process that has made a commit visible. It may not raise.
void set_commit_listener(void (*listener)());

// See CommitLog::rewind. For this database.
[[nodiscard]] bool rewind(core::Visibility& snapshot, Timestamp time);
bool has_commits_after(Timestamp time);

// A transaction in flight, as a reader found it.
struct Flight {
  // For one that wrote more, each reader looks them up anew.
  static constexpr size_t kMostTables = 16;

  size_t slot = 0;
  TransactionId xid = InvalidTransactionId;
  Extent extent = Extent::kLocal;
  bool prepared = false;
  std::optional<std::vector<Oid>> written;  // Looked up only for one that stays long.
};

// In any database. Takes no lock.
bool has_prepared_flights();
// The same, at any time since this process last asked.
bool had_prepared_flights();
// Those of this database whose timestamp may be `time` or earlier. The clock has reached `time`.
std::vector<Flight> flights_until(Timestamp time);
// Returns whether the transaction has ended, or turned out to commit after `time`.
bool await_landing(const Flight& flight, Timestamp time, std::chrono::milliseconds timeout);
// Tells later readers what it wrote.
void note_written(const Flight& flight, std::span<const Oid> tables);
// For a prepared transaction that readers need not wait for after all.
void dismiss(const Flight& flight);

}  // namespace spindle::pg
