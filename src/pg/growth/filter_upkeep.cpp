#include "pg/growth/filter_upkeep.hpp"

#include "pg/constraints/filter_builds.hpp"
#include "pg/remote/silence.hpp"
#include "pg/workers/job.hpp"

namespace spindle::pg {

void FilterUpkeep::renew() {
  using namespace std::chrono_literals;
  constexpr int kRestPerWork = 20;
  if (!needed_) return;
  const auto start = std::chrono::steady_clock::now();
  FilterState state = FilterState::kReady;
  try {
    in_transaction([&] {
      if (std::ranges::none_of(all_nodes(), is_silent)) state = renew_filters(relid_);
    });
  } catch (const Error& error) {
    call([&] { error.report(DEBUG1); });
  }
  needed_ = state != FilterState::kNoneNeeded;
  const auto end = std::chrono::steady_clock::now();
  next_ = end + (end - start) * kRestPerWork + (state == FilterState::kNoRoom ? 60s : 1s);
}

}  // namespace spindle::pg
