#include "pg/growth/tally.hpp"

#include <array>
#include <atomic>

#include "pg/base/error.hpp"
#include "pg/base/shared_memory.hpp"
#include "pg/compat.hpp"

extern "C" {
#include "utils/pgstat_internal.h"
#include "utils/timestamp.h"
}

namespace spindle::pg {
namespace {

struct Tallies {
  struct Slot {
    std::atomic<int64_t> inserted, deleted, updated, truncations;
  };
  std::array<Slot, 16384> slots;
  // Transactions without statistics. It starts at the time, so that it differs from any reading before a restart.
  std::atomic<int64_t> untracked = GetCurrentTimestamp();
};
Shared<Tallies> tallies{"spindle tallies"};

// Of the transaction that is ending, if it wrote.
const PgStat_SubXactStatus* statistics = nullptr;

void add_to_tallies() {
  if (!pgstat_track_counts) ++tallies->untracked;
  for (const PgStat_TableXactStatus* table = statistics->first; table != nullptr; table = table->next) {
    const Oid relid = compat::relid_of(*table->parent);
    if (relid < FirstNormalObjectId) continue;
    auto& slot = tallies->slots[static_cast<size_t>(tally_slot_of(relid))];
    slot.inserted += table->tuples_inserted;
    slot.deleted += table->tuples_deleted;
    slot.updated += table->tuples_updated;
    if (table->truncdropped) ++slot.truncations;
  }
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) {
    // Finding them may allocate, which must not fail once the transaction has committed.
    statistics = pgstat_get_xact_stack_level(1);
  } else if ((event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE) &&
             GetTopTransactionIdIfAny() != InvalidTransactionId) {
    add_to_tallies();
  }
}

}  // namespace

TallySlot tally_slot_of(Oid relid) {
  return static_cast<TallySlot>((relid + 7919 * MyDatabaseId) % tallies->slots.size());
}

core::Writes read_tally(TallySlot slot) {
  const auto& tally = tallies->slots.at(static_cast<size_t>(slot));
  return {tally.inserted, tally.deleted, tally.updated, tally.truncations + tallies->untracked};
}

void install_tally() { RegisterXactCallback(on_transaction_event, nullptr); }

}  // namespace spindle::pg
