#include "pg/history/ledger.hpp"

#include <array>

#include "pg/base/handles.hpp"
#include "pg/base/shared_memory.hpp"
#include "pg/base/sql.hpp"

extern "C" {
#include "access/twophase.h"
#include "storage/condition_variable.h"
#include "storage/procarray.h"
#include "utils/wait_event.h"
}

namespace spindle::pg {
namespace {

// Filled under the ledger's lock, and freed without it.
struct Slot {
  std::atomic<TransactionId> xid;
  std::atomic<Timestamp> time;
  std::atomic<bool> awaited;
  Oid database;
  Extent extent;
  bool prepared;
  bool has_children;
  std::optional<uint8_t> written_count;
  std::array<Oid, Flight::kMostTables> written;
};

struct Ledger {
  Ledger() { ConditionVariableInit(&landed); }

  std::array<core::CommitLog::Entry, size_t{1} << 18> ring{};
  std::optional<core::CommitLog> log;  // Made on first use, when recovery has ended.
  std::atomic<bool> opened{false};
  std::array<Slot, 16384> slots{};
  size_t slots_used = 0;
  std::atomic<int> prepared_count{0};
  std::atomic<uint64_t> prepared_landings{0};
  ConditionVariable landed{};
};
Shared<Ledger> ledger{"spindle ledger"};

Slot* own_slot = nullptr;
void (*commit_listener)() = nullptr;

std::span<Slot> used_slots() { return std::span{ledger->slots}.first(ledger->slots_used); }

Slot* slot_of(TransactionId xid) {
  const auto slots = used_slots();
  const auto found = std::ranges::find_if(slots, [xid](const Slot& slot) { return slot.xid == xid; });
  return found != slots.end() ? &*found : nullptr;
}

Slot& fill_slot(const core::Commit& commit, Extent extent, bool prepared) {
  Slot* slot = slot_of(InvalidTransactionId);
  if (slot == nullptr && ledger->slots_used == ledger->slots.size()) {
    throw Error{ERRCODE_CONFIGURATION_LIMIT_EXCEEDED, "too many transactions are committing at once"};
  }
  if (slot == nullptr) slot = &ledger->slots[ledger->slots_used++];
  slot->time = commit.time;
  slot->database = commit.database;
  slot->extent = extent;
  slot->prepared = prepared;
  slot->has_children = commit.has_children;
  slot->written_count.reset();
  slot->xid = commit.xid;
  if (prepared) ++ledger->prepared_count;
  return *slot;
}

void free_slot(Slot& slot, TransactionId xid) {
  const bool prepared = slot.prepared;
  if (xid == InvalidTransactionId || !slot.xid.compare_exchange_strong(xid, InvalidTransactionId)) return;
  if (prepared) {
    ++ledger->prepared_landings;
    --ledger->prepared_count;
  }
  if (slot.awaited.exchange(false)) ConditionVariableBroadcast(&ledger->landed);
}

// What was prepared when the server stopped may commit at any time.
void open_ledger() {
  if (ledger->opened) return;
  const LockHeld held{ledger.lock(), LW_EXCLUSIVE};
  if (ledger->opened) return;
  ledger->log.emplace(ledger->ring, clock_start());
  ledger->log->note_xid(call(ReadNextTransactionId) - 1);
  for (const PGPROC& process : std::span{PreparedXactProcs, static_cast<size_t>(max_prepared_xacts)}) {
    if (TransactionIdIsNormal(process.xid) && call([&] { return TransactionIdIsInProgress(process.xid); })) {
      fill_slot({0, process.xid, process.databaseId, true}, Extent::kDistributed, true);
    }
  }
  ledger->opened = true;
}

Timestamp take_off(TransactionId xid, TransactionId newest, Extent extent, bool prepared) {
  open_ledger();
  core::Commit commit{0, xid, MyDatabaseId, newest != xid};
  {
    const LockHeld held{ledger.lock(), LW_EXCLUSIVE};
    commit.time = tick_clock();
    own_slot = &fill_slot(commit, extent, prepared);
    ledger->log->note_xid(newest);
    if (!prepared) ledger->log->append(commit);
  }
  keep_clock_above(commit.time);
  return commit.time;
}

Timestamp take_off(Extent extent, bool prepared) {
  const TransactionId xid = GetTopTransactionIdIfAny();
  TransactionId* children = nullptr;
  const int count = xactGetCommittedChildren(&children);
  return take_off(xid, count > 0 ? children[count - 1] : xid, extent, prepared);
}

Slot* find_prepared(TransactionId xid) {
  open_ledger();
  const LockHeld held{ledger.lock(), LW_SHARED};
  return xid != InvalidTransactionId ? slot_of(xid) : nullptr;
}

}  // namespace

Timestamp stamp_commit(Extent extent) { return take_off(extent, false); }

void stamp_prepare() { take_off(Extent::kDistributed, true); }

Timestamp stamp_commit_of(TransactionId prepared, Extent extent) {
  park(prepared);
  return take_off(prepared, call(ReadNextTransactionId) - 1, extent, false);
}

void park(TransactionId prepared) {
  if (Slot* slot = find_prepared(prepared)) free_slot(*slot, prepared);
}

void unpark(TransactionId prepared) {
  if (prepared == InvalidTransactionId || find_prepared(prepared) != nullptr) return;
  const Finally leave{leave_prepared};
  take_off(prepared, call(ReadNextTransactionId) - 1, Extent::kDistributed, true);
}

void end_flight(bool committed) noexcept {
  if (own_slot == nullptr) return;
  free_slot(*own_slot, own_slot->xid);
  own_slot = nullptr;
  if (committed) commit_listener();
}

void leave_prepared() noexcept { own_slot = nullptr; }

void finish_prepared(const std::string& gid, TransactionId xid, std::optional<Timestamp> commit_time) {
  Slot* slot = find_prepared(xid);
  if (slot != nullptr && commit_time) {
    observe_time(*commit_time);
    const LockHeld held{ledger.lock(), LW_EXCLUSIVE};
    if (slot->xid == xid) {
      ledger->log->append({*commit_time, xid, MyDatabaseId, slot->has_children});
      slot->time = *commit_time;
    }
  }
  call([&] { FinishPreparedTransaction(gid.c_str(), commit_time.has_value()); });
  if (slot != nullptr) free_slot(*slot, xid);
  if (commit_time) commit_listener();
}

TransactionId prepared_xid(const std::string& gid) {
  const TextRows found = run_sql_as_site("SELECT transaction FROM pg_prepared_xacts WHERE gid = $1", {gid});
  return found.empty() ? InvalidTransactionId : static_cast<TransactionId>(std::stoul(found[0][0].value()));
}

void set_commit_listener(void (*listener)()) { commit_listener = listener; }

bool rewind(core::Visibility& snapshot, Timestamp time) {
  open_ledger();
  const LockHeld held{ledger.lock(), LW_SHARED};
  return ledger->log->rewind(snapshot, MyDatabaseId, time);
}

bool has_commits_after(Timestamp time) {
  open_ledger();
  const LockHeld held{ledger.lock(), LW_SHARED};
  return ledger->log->reaches_past(time);
}

bool has_prepared_flights() {
  open_ledger();
  return ledger->prepared_count > 0;
}

bool had_prepared_flights() {
  static uint64_t landings_seen = 0;
  const bool still_has = has_prepared_flights();
  const uint64_t landings = ledger->prepared_landings;
  return std::exchange(landings_seen, landings) != landings || still_has;
}

std::vector<Flight> flights_until(Timestamp time) {
  open_ledger();
  std::vector<Flight> flights;
  const LockHeld held{ledger.lock(), LW_SHARED};
  for (const Slot& slot : used_slots()) {
    const TransactionId xid = slot.xid;
    if (xid == InvalidTransactionId || slot.database != MyDatabaseId || slot.time > time) continue;
    Flight flight{static_cast<size_t>(&slot - ledger->slots.data()), xid, slot.extent, slot.prepared, std::nullopt};
    if (slot.written_count) flight.written.emplace(slot.written.begin(), slot.written.begin() + *slot.written_count);
    flights.push_back(std::move(flight));
  }
  return flights;
}

bool await_landing(const Flight& flight, Timestamp time, std::chrono::milliseconds timeout) {
  Slot& slot = ledger->slots[flight.slot];
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const Finally stop{[] { ConditionVariableCancelSleep(); }};
  for (;;) {
    slot.awaited = true;
    if (slot.xid != flight.xid || slot.time > time) return true;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0) return false;
    call([&] { ConditionVariableTimedSleep(&ledger->landed, left.count(), PG_WAIT_EXTENSION); });
  }
}

void note_written(const Flight& flight, std::span<const Oid> tables) {
  Slot& slot = ledger->slots[flight.slot];
  const LockHeld held{ledger.lock(), LW_EXCLUSIVE};
  if (slot.xid != flight.xid || tables.size() > Flight::kMostTables) return;
  std::ranges::copy(tables, slot.written.begin());
  slot.written_count = tables.size();
}

void dismiss(const Flight& flight) { free_slot(ledger->slots[flight.slot], flight.xid); }

}  // namespace spindle::pg
