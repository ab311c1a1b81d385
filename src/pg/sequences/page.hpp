// The page in which PostgreSQL keeps this site's copy of a sequence.
//
// PostgreSQL's own functions take a transaction id when they log, which would make the home prepare and commit every
// transaction that it serves a value. These take none: as with any sequence, their changes survive an abort.
// The caller holds a lock on the sequence.
#pragma once

#include <tuple>

#include "core/sequences/counter.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

core::Series series_of(Oid sequence);

// Consecutive values of a sequence.
struct ValueBlock {
  int64_t first = 0;
  int64_t count = 0;
  XLogRecPtr version = InvalidXLogRecPtr;  // Of the page just afterwards. setval and ALTER SEQUENCE change it.

  static auto fields(auto& self) { return std::tie(self.first, self.count, self.version); }
};

// The values are durably taken when this returns. Throws if the sequence is exhausted.
ValueBlock take_block(Oid sequence, int64_t wanted);

// Puts back the tail of a block, unless the sequence has been drawn from or set since.
void put_back(Oid sequence, const ValueBlock& unused);

core::Position read_position(Oid sequence);
void write_position(Oid sequence, core::Position position);

// Makes PostgreSQL's own nextval fail here, should a call ever reach a copy that is not the home.
void exhaust_copy(Oid sequence);

// Makes durable every value drawn so far, by any backend.
void flush_draws(Oid sequence);

}  // namespace spindle::pg
