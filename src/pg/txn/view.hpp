// What this site held at a time: the commits up to that timestamp, and no others.
//
// The clock is advanced past the time, so later commits get later timestamps. Those already in flight are waited
// for. A snapshot of the present is then rewound.
#pragma once

#include "pg/history/ledger.hpp"

namespace spindle::pg {

class View {
 public:
  // With `may_skip_local`, commits in flight that concern this site alone count as later. Nothing that the view
  // sees can depend on them, but two such views at different sites may disagree about the order of two commits.
  View(Timestamp time, bool may_skip_local) : time_(time), may_skip_local_(may_skip_local) {}

  // Makes the view exact for these tables. It stays so for those that it covered before. A transaction in doubt
  // that wrote one of them gives an error after a few seconds, and a time that is too old gives 40001.
  void cover(std::span<const Oid> tables);

  // Overwrites what a copied snapshot sees, but not its xmin, which must be no later than ours.
  void apply_to(Snapshot snapshot) const;

  [[nodiscard]] Timestamp time() const { return time_; }
  [[nodiscard]] TransactionId xmin() const { return visibility_.xmin; }

 private:
  Timestamp time_;
  bool may_skip_local_;
  bool taken_ = false;
  core::Visibility visibility_;
  std::vector<TransactionId> skipped_;
  std::vector<Oid> in_doubt_;  // Tables written by transactions that were not waited for.
};

core::Visibility present_visibility();

// Whether a View is running SQL of its own, which needs no view.
bool is_taking_view();

}  // namespace spindle::pg
