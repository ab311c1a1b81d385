#include "core/statistics/samples.hpp"

#include <algorithm>
#include <cmath>

namespace spindle::core {

std::vector<size_t> rows_to_keep(std::span<const Drawn> samples, size_t wanted) {
  double rows = 0;
  double rate = 1;
  for (const Drawn& node : samples) {
    rows += node.rows;
    if (node.sampled > 0) rate = std::min(rate, static_cast<double>(node.sampled) / node.rows);
  }
  if (rows > 0) rate = std::min(rate, static_cast<double>(wanted) / rows);
  std::vector<size_t> kept;
  kept.reserve(samples.size());
  for (const Drawn& node : samples) kept.push_back(std::min<size_t>(node.sampled, std::llround(node.rows * rate)));
  return kept;
}

// Spearman's coefficient.
double correlation(std::span<const uint32_t> by_value) {
  if (by_value.size() < 2) return 1;
  double squares = 0;
  for (size_t rank = 0; rank < by_value.size(); ++rank) {
    squares += std::pow(static_cast<double>(rank) - by_value[rank], 2);
  }
  const auto count = static_cast<double>(by_value.size());
  return 1 - 6 * squares / (count * (count * count - 1));
}

}  // namespace spindle::core
