#include "pg/txn/horizon.hpp"

#include <array>

#include "pg/base/shared_memory.hpp"
#include "pg/history/ledger.hpp"
#include "pg/remote/silence.hpp"
#include "pg/txn/view.hpp"
#include "pg/workers/job.hpp"
#include "pg/workers/process.hpp"

extern "C" {
#include "storage/ipc.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"
}

namespace spindle::pg {
namespace {

using std::chrono::milliseconds;

// Rows that are kept longer slow down tables with a few hot rows.
constexpr long kRoundIntervalUs = 20'000;

struct OldestPin {
  std::atomic<Timestamp> time;  // Zero if there is none.
  std::atomic<Oid> database;
};
PerBackend<OldestPin> oldest_pins{"spindle pins"};

// Leaked: a pin may outlive static destructors.
auto& own_pins = *new std::multiset<Timestamp>;

void publish_pins() {
  OldestPin& oldest = *oldest_pins.of(*MyProc);
  oldest.database = MyDatabaseId;
  oldest.time = own_pins.empty() ? 0 : *own_pins.begin();
}

// No snapshot that starts at this site is, or will be, of an earlier time.
void tell_oldest_pin(core::Reader& /*request*/, core::Writer& reply) {
  Timestamp oldest = read_clock();
  for (const PGPROC& process : std::span{ProcGlobal->allProcs, static_cast<size_t>(MaxBackends)}) {
    const OldestPin& pin = *oldest_pins.of(process);
    const Timestamp time = pin.time;
    // A backend that has no snapshot has no use for its pins.
    if (time != 0 && pin.database == MyDatabaseId && TransactionIdIsValid(process.xmin))
      oldest = std::min(oldest, time);
  }
  reply.put(oldest);
}
const Service kOldestPin{"snapshot.oldest_pin", tell_oldest_pin};

// A transaction's end clears its process's xmin. So the keeper, which needs transactions to ask the nodes, moves the
// xmin of a second process, the holder, which only sleeps.
struct Horizon {
  std::atomic<Oid> database;  // Set while the keeper lives.
  std::atomic<PGPROC*> holder;
  std::atomic<bool> wants_waking;
};
struct Horizons {
  std::array<Horizon, 1024> all;
  std::atomic<size_t> used;
};
Shared<Horizons> horizons{"spindle horizons"};

Horizon* horizon_of(Oid database) {
  const auto used = std::span{horizons->all}.first(horizons->used);
  const auto found = std::ranges::find_if(used, [=](const Horizon& one) { return one.database == database; });
  return found != used.end() ? &*found : nullptr;
}

// It stays the holder while the caller has the lock.
PGPROC* holder() {
  const Horizon* horizon = horizon_of(MyDatabaseId);
  return horizon != nullptr ? horizon->holder.load() : nullptr;
}

void stop_holding(int /*code*/, Datum /*unused*/) {
  const LockHeld held{horizons.lock(), LW_EXCLUSIVE};
  if (holder() == MyProc) horizon_of(MyDatabaseId)->holder = nullptr;
}

void hold() {
  static bool exit_is_watched = false;
  if (!std::exchange(exit_is_watched, true)) call([] { before_shmem_exit(stop_holding, 0); });
  {
    const LockHeld held{horizons.lock(), LW_EXCLUSIVE};
    Horizon* horizon = horizon_of(MyDatabaseId);
    if (horizon == nullptr) return;
    present_visibility();  // Sets our xmin, which lasts until the worker's next transaction.
    horizon->holder = MyProc;
  }
  while (holder() == MyProc) rest(std::chrono::hours{1});
}
const Job kHolder{"horizon holder", milliseconds{1000}, hold};

void give_up_horizon(int /*code*/, Datum /*unused*/) {
  const LockHeld held{horizons.lock(), LW_EXCLUSIVE};
  Horizon& horizon = *horizon_of(MyDatabaseId);
  PGPROC* process = horizon.holder.exchange(nullptr);
  horizon.database = InvalidOid;
  if (process != nullptr) SetLatch(&process->procLatch);
}

Horizon& take_horizon() {
  const LockHeld held{horizons.lock(), LW_EXCLUSIVE};
  if (horizon_of(MyDatabaseId) != nullptr) throw Error{ERRCODE_OBJECT_IN_USE, "another process keeps the horizon"};
  Horizon* horizon = horizon_of(InvalidOid);
  if (horizon == nullptr) horizon = &horizons->all.at(horizons->used++);
  horizon->database = MyDatabaseId;
  call([] { before_shmem_exit(give_up_horizon, 0); });
  return *horizon;
}

// The first transaction that a snapshot of that time does not see.
TransactionId xmin_at(Timestamp time) {
  core::Visibility snapshot = present_visibility();
  (void)rewind(snapshot, time);  // What the ledger has forgotten, no reader can ask for.
  return snapshot.xmin;
}

// Whatever goes wrong, vacuum must get on. A reader that was overlooked gets an error.
Timestamp oldest_pin_anywhere() {
  static bool failing = false;
  Timestamp oldest = new_timestamp();
  try {
    in_transaction([&] {
      if (!is_scalable_database()) return;
      for (const std::string& reply : poll(kOldestPin, all_nodes()).replies) {
        oldest = std::min(oldest, core::decode<Timestamp>(reply));
      }
    });
    failing = false;
  } catch (const Error& error) {
    if (!std::exchange(failing, true)) call([&] { error.report(LOG); });
  }
  return oldest;
}

void keep() {
  static Horizon& horizon = take_horizon();
  static Timestamp released_until = 0;
  if (horizon.holder == nullptr) kHolder.wake();
  horizon.wants_waking = true;
  const bool asks = has_commits_after(released_until);
  if (asks) released_until = std::max(released_until, oldest_pin_anywhere());
  in_transaction([] {
    const TransactionId xmin = xmin_at(released_until);
    const LockHeld held{horizons.lock(), LW_SHARED};
    if (PGPROC* process = horizon.holder; process != nullptr && TransactionIdPrecedes(process->xmin, xmin)) {
      process->xmin = xmin;
    }
  });
  if (asks) pg_usleep(kRoundIntervalUs);
}
const Job kKeeper{"horizon", milliseconds{500}, keep};

void wake_keeper() {
  Horizon* horizon = horizon_of(MyDatabaseId);
  if (horizon != nullptr && horizon->wants_waking && horizon->wants_waking.exchange(false)) kKeeper.wake();
}

template <class F>
void wait_briefly(milliseconds patience, F done) {
  constexpr long kNapUs = 2000;
  for (const auto end = std::chrono::steady_clock::now() + patience;
       !done() && std::chrono::steady_clock::now() < end;) {
    pg_usleep(kNapUs);
    check_for_interrupts();
  }
}

}  // namespace

// The clock is read again after this, so a keeper that missed the pin was told a time no later than its user's.
Pin::Pin(Timestamp time) : place_(own_pins.insert(std::max<Timestamp>(time, 1))) { publish_pins(); }

Pin::~Pin() {
  own_pins.erase(place_);
  if (MyProc != nullptr) publish_pins();
}

bool hold_rows_from(TransactionId xmin) {
  if (TransactionIdPrecedesOrEquals(MyProc->xmin, xmin)) return true;
  const LockHeld held{horizons.lock(), LW_SHARED};
  PGPROC* process = holder();
  return process != nullptr && ProcArrayInstallRestoredXmin(xmin, process);
}

void await_horizon_holder() {
  constexpr int kStartupMs = 5000;
  if (holder() != nullptr || TimestampDifferenceExceeds(PgStartTime, GetCurrentTimestamp(), kStartupMs)) return;
  wait_briefly(milliseconds{1000}, [] { return holder() != nullptr; });
}

void await_horizon(TransactionId xmin) {
  wait_briefly(milliseconds{100}, [xmin] {
    const PGPROC* process = holder();
    if (process == nullptr || !TransactionIdPrecedes(process->xmin, xmin)) return true;
    wake_keeper();
    return false;
  });
}

void install_horizon() { set_commit_listener(wake_keeper); }

}  // namespace spindle::pg
