#include "core/filters/value_filter.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace spindle::core {
namespace {

NodeId node_of(uint64_t value) { return NodeId{static_cast<uint32_t>(value % 3 + 1)}; }

TEST(ValueFilter, WhenFullMissesNoPairAndInventsFew) {
  std::vector<uint64_t> words(ValueFilter::words_for(10'000));
  ValueFilter filter{words};
  ASSERT_GE(filter.capacity(), 20'000);
  for (uint64_t value = 0; value < filter.capacity(); ++value) filter.add(node_of(value), value);
  uint64_t invented = 0;
  for (uint64_t value = 0; value < filter.capacity(); ++value) {
    ASSERT_TRUE(filter.may_have(node_of(value), value));
    invented += filter.may_have(node_of(value + 1), value) ? 1 : 0;
  }
  EXPECT_LT(invented, filter.capacity() / 400);
}

TEST(ValueFilter, TakesOverThePairsOfAnother) {
  std::vector<uint64_t> ours(ValueFilter::words_for(0));
  std::vector<uint64_t> theirs(ours.size());
  ValueFilter filter{ours};
  filter.add(NodeId{1}, 7);
  ValueFilter{theirs}.add(NodeId{2}, 8);
  EXPECT_FALSE(filter.may_have(NodeId{2}, 8));
  filter.add_all(theirs);
  EXPECT_TRUE(filter.may_have(NodeId{1}, 7));
  EXPECT_TRUE(filter.may_have(NodeId{2}, 8));
}

}  // namespace
}  // namespace spindle::core
