// The rows that a step may read at the site that runs it. The arguments must outlive the result.
#pragma once

#include "core/base/wire.hpp"
#include "pg/txn/flights.hpp"

namespace spindle::pg {

Reads reads_of_step(std::string_view statement, const Datum* values, const bool* nulls);
Reads reads_of_step(std::string_view statement, core::Reader parameters);

}  // namespace spindle::pg
