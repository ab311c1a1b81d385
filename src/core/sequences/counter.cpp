#include "core/sequences/counter.hpp"

#include <algorithm>

namespace spindle::core {
namespace {

constexpr int64_t kValuesLoggedAhead = 32;
constexpr int64_t kValuesDrawnSingly = 16;
constexpr int64_t kLargestBlock = 16'384;

// The distance between two values may not fit a signed number, but it always fits an unsigned one.
uint64_t distance(int64_t from, int64_t to) {
  return static_cast<uint64_t>(std::max(from, to)) - static_cast<uint64_t>(std::min(from, to));
}

// How many values follow this one before the limit, or INT64_MAX if more do.
int64_t values_after(const Series& series, int64_t value) {
  const uint64_t steps = distance(value, series.limit()) / distance(0, series.increment);
  return static_cast<int64_t>(std::min<uint64_t>(steps, INT64_MAX));
}

std::optional<int64_t> next_value(const Series& series, const Position& position) {
  if (!position.is_called) return position.last_value;
  if (values_after(series, position.last_value) > 0) return series.step(position.last_value, 1);
  if (!series.cycles) return std::nullopt;
  return series.increment > 0 ? series.minimum : series.maximum;
}

}  // namespace

int64_t Series::step(int64_t value, int64_t steps) const {
  return static_cast<int64_t>(static_cast<uint64_t>(value) +
                              static_cast<uint64_t>(steps) * static_cast<uint64_t>(increment));
}

std::optional<Grant> draw(const Series& series, const Position& position, int64_t wanted, bool must_log) {
  const auto first = next_value(series, position);
  if (!first) return std::nullopt;
  const int64_t following = values_after(series, *first);
  const int64_t one_cache = std::min(series.cache - 1, following) + 1;
  const int64_t whole_caches = std::min(wanted, following / 2) / series.cache * series.cache;
  const int64_t count = std::max(one_cache, whole_caches);
  const int64_t last = series.step(*first, count - 1);

  if (!must_log && position.is_called && count <= position.logged_ahead) {
    return Grant{*first, count, {last, position.logged_ahead - count, true}, std::nullopt};
  }
  const int64_t ahead = std::min(kValuesLoggedAhead, values_after(series, last));
  return Grant{*first, count, {last, ahead, true}, Position{series.step(last, ahead), 0, true}};
}

int64_t block_size_after(int64_t drawn) { return drawn < kValuesDrawnSingly ? 1 : std::min(drawn, kLargestBlock); }

}  // namespace spindle::core
