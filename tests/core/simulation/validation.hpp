// The check that a SERIALIZABLE writer makes before it commits, modelled after pg/serializable/validation.hpp.
#pragma once

#include "transaction.hpp"

namespace spindle::core::simulation {

inline constexpr Footprint::Table kTable = 1;

RowSet rows_in(KeyRange range);

// Throws Failure unless what the transaction read at that time is still so.
Task validate(Transaction& transaction, Footprint& footprint, Timestamp time);

}  // namespace spindle::core::simulation
