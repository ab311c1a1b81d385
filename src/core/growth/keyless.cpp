#include "core/growth/keyless.hpp"

#include <algorithm>

#include "core/growth/cuts.hpp"

namespace spindle::core {
namespace {

// The hosts that should hold rows, fullest first.
std::vector<NodeId> choose_holders(const Survey& survey) {
  const Placement& placement = survey.placement;
  std::vector<Host> hosts = survey.hosts;
  const bool fits_one = survey.rows() <= placement.capacity / 2;
  std::ranges::stable_sort(hosts, std::greater{}, [&](const Host& host) {
    return std::tuple{placement.holds_rows(host.id), fits_one && host.id == placement.home, survey.rows_at(host.id),
                      host.reachable, -host.load};
  });
  const int64_t holding = std::ranges::count_if(hosts, [&](const Host& host) { return placement.holds_rows(host.id); });
  const int64_t fewest = parts_needed(survey.rows(), placement.capacity);
  const int64_t most = parts_needed(survey.rows(), placement.capacity / 2);
  hosts.resize(std::min(hosts.size(), static_cast<size_t>(std::clamp(holding, fewest, most))));
  std::vector<NodeId> holders;
  holders.reserve(hosts.size());
  for (const Host& host : hosts) holders.push_back(host.id);
  return holders;
}

// Once every node is past the capacity, none can be brought under it, and only a large excess is worth moving.
bool is_lopsided(const Survey& survey) {
  const int64_t capacity = survey.placement.capacity;
  const int64_t share = parts_needed(survey.rows(), static_cast<int64_t>(survey.sizes.size()));
  const int64_t tolerated = share <= capacity ? capacity : share + share / 4;
  return std::ranges::any_of(survey.sizes, [=](const SegmentSize& size) { return size.rows > tolerated; });
}

}  // namespace

std::vector<Move> plan_keyless_moves(const Survey& survey) {
  const std::vector<NodeId> current = survey.placement.nodes();
  const std::vector<NodeId> holders = choose_holders(survey);
  if (std::ranges::is_permutation(holders, current) && !is_lopsided(survey)) return {};

  const auto count = static_cast<int64_t>(holders.size());
  std::vector<int64_t> lacking;
  for (int64_t i = 0; i < count; ++i) {
    lacking.push_back(survey.rows() / count + (i < survey.rows() % count ? 1 : 0) - survey.rows_at(holders[i]));
  }
  std::vector<Move> moves;
  for (const NodeId source : current) {
    const auto kept = std::ranges::find(holders, source);
    const bool leaves = kept == holders.end();
    const Reason leaving = survey.is_host(source) ? Reason::kMerge : Reason::kDrain;
    int64_t spare = leaves ? survey.rows_at(source) : -lacking[kept - holders.begin()];
    if (leaves && spare == 0) moves.push_back({.reason = leaving, .source = source, .destination = holders.front()});
    for (size_t i = 0; i < holders.size() && spare > 0; ++i) {
      const int64_t rows = std::min(spare, lacking[i]);
      if (rows <= 0) continue;
      const Reason staying = survey.placement.holds_rows(holders[i]) ? Reason::kBalance : Reason::kSplit;
      moves.push_back(
          {.reason = leaves ? leaving : staying, .source = source, .destination = holders[i], .rows = rows});
      spare -= rows;
      lacking[i] -= rows;
    }
    if (leaves) moves.back().empties_source = true;
  }
  return moves;
}

}  // namespace spindle::core
