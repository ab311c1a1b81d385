#include "core/placement/placement.hpp"

#include <gmock/gmock.h>

#include <set>

#include "core/base/wire.hpp"
#include "core/property.hpp"

namespace spindle::core {
namespace {

using testing::ElementsAre;

constexpr NodeId kOne{1};
constexpr NodeId kTwo{2};
constexpr NodeId kThree{3};

Placement three_segments() {
  Placement placement = Placement::whole(TableId{9}, kOne, 100, {"id"});
  placement.segments = {{{}, kTwo}, {{"100"}, kOne}, {{"200"}, kTwo}};
  return placement;
}

TEST(Placement, ANewTableIsWhollyAtItsHome) {
  const Placement placement = Placement::whole(TableId{9}, kTwo, 100, {});
  EXPECT_TRUE(placement.wholly_at(kTwo));
  EXPECT_FALSE(placement.holds_rows(kOne));
  EXPECT_FALSE(placement.keyed());
  EXPECT_EQ(placement.stamp_of(kTwo), placement.version);
  EXPECT_EQ(placement.stamp_of(kOne), 0);
}

TEST(Placement, AdvancingStampsOnlyTheChangedNodes) {
  Placement placement = Placement::whole(TableId{9}, kOne, 100, {"id"});
  placement.advance(std::vector{kTwo, kThree});
  placement.advance(std::vector{kThree});
  placement.advance({});
  EXPECT_EQ(placement.version, 4);
  EXPECT_THAT(placement.stamps, ElementsAre(Stamp{kOne, 1}, Stamp{kTwo, 2}, Stamp{kThree, 3}));
}

TEST(Placement, AKeyBelongsToTheLastSegmentThatBeginsAtOrBeforeIt) {
  check_property([](const std::set<int8_t>& distinct, int8_t key) {
    const std::vector<int8_t> bounds(distinct.begin(), distinct.end());
    Placement placement;
    placement.segments.resize(bounds.size() + 1);
    const size_t found = placement.segment_of([&](size_t segment) { return key - bounds.at(segment - 1); });
    RC_ASSERT(std::cmp_equal(found, std::ranges::count_if(bounds, [=](int8_t bound) { return bound <= key; })));
  });
}

TEST(Placement, NodesAreListedOnceInOrder) {
  EXPECT_THAT(three_segments().nodes(), ElementsAre(kOne, kTwo));
  EXPECT_THAT(three_segments().nodes_of(2, 2), ElementsAre(kTwo));
}

TEST(Placement, DescribesTheRowsAtANode) {
  Placement placement = three_segments();
  EXPECT_EQ(placement.describe_rows_at(kOne), "keys from 100 and below 200");
  EXPECT_EQ(placement.describe_rows_at(kTwo), "keys below 100, keys from 200");
  placement.key.clear();
  EXPECT_EQ(placement.describe_rows_at(kOne), "some rows");
  EXPECT_EQ(Placement::whole(TableId{9}, kOne, 100, {"id"}).describe_rows_at(kOne), "all rows");
  EXPECT_EQ(to_string(Key{"7", std::nullopt}), "(7, NULL)");
}

TEST(Placement, SurvivesTheWire) { EXPECT_EQ(decode<Placement>(encode(three_segments())), three_segments()); }

}  // namespace
}  // namespace spindle::core
