// This site's value filters, in shared memory. See filters.hpp.
#pragma once

#include "core/filters/value_filter.hpp"
#include "pg/base/shared_memory.hpp"
#include "pg/history/clock.hpp"

namespace spindle::pg::filter_store {

struct Label {
  Oid index = InvalidOid;
  uint64_t generation = 0;
  Timestamp begun = 0;     // Tells one build from another.
  Timestamp complete = 0;  // Once it is built: the earliest time that it serves.
  uint64_t pairs = 0;
};

// An empty one, in place of any that the index had. Returns false if there is no room.
bool create(const Label& label, uint64_t words);
void drop(Oid index);

// Calls `visit` if the index has a filter, which stays meanwhile. Only with LW_EXCLUSIVE may it change the label.
void with_filter(Oid index, LWLockMode mode, const std::function<void(Label&, core::ValueFilter)>& visit);

}  // namespace spindle::pg::filter_store
