// What this site held at a time: the commits up to that timestamp, and no others.
//
// The clock is advanced past the time, so later commits get later timestamps. Those already in flight are waited
// for. A snapshot of the present is then rewound.
#pragma once

#include "pg/txn/flights.hpp"

namespace spindle::pg {

core::Visibility present_visibility();

// Overwrites what a copied snapshot sees, but not its xmin, which must be no later.
void show(const core::Visibility& visibility, Snapshot snapshot);

class View {
 public:
  // With `may_skip_local`, commits in flight that concern this site alone count as later. Nothing that the view
  // sees can depend on them, but two such views at different sites may disagree about the order of two commits.
  View(Timestamp time, bool may_skip_local) : time_(time), may_skip_local_(may_skip_local) {}

  // Makes the view exact for these rows. It stays so for those that it covered before. A time that is too old
  // gives 40001.
  void cover(const Reads& reads);

  void apply_to(Snapshot snapshot) const { show(visibility_, snapshot); }

  [[nodiscard]] Timestamp time() const { return time_; }
  [[nodiscard]] TransactionId xmin() const { return visibility_.xmin; }
  // For all rows: no transaction in doubt was passed over.
  [[nodiscard]] bool is_exact() const { return exact_; }

 private:
  Timestamp time_;
  bool may_skip_local_;
  bool taken_ = false;
  bool exact_ = false;
  core::Visibility visibility_;
  std::vector<TransactionId> skipped_;
};

}  // namespace spindle::pg
