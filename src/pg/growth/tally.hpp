// How many rows of each table this site's transactions have written: the hint for when to count.
//
// The numbers are those that PostgreSQL gathers for its statistics. It publishes them up to seconds later, and
// sd_settle must know of a commit at once, so each transaction adds them to a tally in shared memory as it ends.
//
// Only differences between two readings mean anything. A restart shows as unknown writes. A prepared transaction
// is tallied before its rows can be seen, so a count made while the table has writers may miss tallied rows.
#pragma once

#include "core/growth/pacing.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Where this site tallies a table. Tables may share a slot.
enum class TallySlot : uint16_t {};

TallySlot tally_slot_of(Oid relid);
core::Writes read_tally(TallySlot slot);

void install_tally();

}  // namespace spindle::pg
