// The ways in which a request reads a site, and what each means when rows have moved.
#pragma once

#include <cstdint>

namespace spindle::core {

enum class Reading : uint8_t {
  kSole,           // The statement reads nothing else, so the site takes a snapshot of its own.
  kOfStatement,    // At the statement's time.
  kOfTransaction,  // At the transaction's time, which cannot be changed for a later one.
};

// A writer must also be right about the present: rows that its snapshot sees at a node may have left. Under a
// transaction's snapshot, it finds those changed, and fails as it would after any other change.
constexpr bool needs_present_placement(Reading reading, bool writes) {
  return writes && reading != Reading::kOfTransaction;
}

// Whether a request may read later than its statement does, rather than go where the rows were then.
constexpr bool follows_rows(Reading reading, bool writes) {
  return reading == Reading::kOfStatement ? writes : reading != Reading::kOfTransaction;
}

}  // namespace spindle::core
