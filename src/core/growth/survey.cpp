#include "core/growth/survey.hpp"

#include <algorithm>

namespace spindle::core {

bool Survey::is_host(NodeId node) const { return std::ranges::find(hosts, node, &Host::id) != hosts.end(); }

int64_t Survey::rows() const {
  int64_t total = 0;
  for (const SegmentSize& size : sizes) total += size.rows;
  return total;
}

int64_t Survey::rows_at(NodeId node) const {
  int64_t total = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (placement.segments[i].node == node) total += sizes[i].rows;
  }
  return total;
}

NodeId Survey::emptiest_host() const {
  const auto fullness = [this](const Host& host) {
    return std::tuple{!host.reachable, placement.holds_rows(host.id), rows_at(host.id), host.load};
  };
  return std::ranges::min_element(hosts, {}, fullness)->id;
}

}  // namespace spindle::core
