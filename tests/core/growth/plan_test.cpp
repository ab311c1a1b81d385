#include "core/growth/plan.hpp"

#include <gmock/gmock.h>

#include "core/growth/model_table.hpp"
#include "core/property.hpp"

namespace spindle::core {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Le;

TEST(Plan, ALoadSplitsEvenlyWithEachPartOnItsOwnNode) {
  for (const auto& [capacity, parts] : {std::pair{800, 2}, {540, 3}, {400, 4}, {320, 5}}) {
    ModelTable table{capacity, 5};
    table.insert_range(0, 1600);
    const int64_t moved = table.settle(100);
    EXPECT_EQ(moved, 1600 - table.segment_rows().front());
    EXPECT_EQ(table.placement.segments.size(), parts);
    EXPECT_EQ(table.placement.nodes().size(), parts);
    const auto [fewest, most] = std::ranges::minmax(table.segment_rows());
    EXPECT_LE(most - fewest, 1);
  }
}

TEST(Plan, SeveralSegmentsSplitSeveralWaysAtOnce) {
  ModelTable table{10, 5};
  for (int key = 0; key < 2000; key += 100) table.insert(key);
  table.settle();
  table.insert_range(1, 11);
  table.insert_range(1001, 1021);
  table.settle();
  EXPECT_THAT(table.segment_rows(), ElementsAre(10, 10, 10, 10, 10));
  EXPECT_EQ(table.placement.nodes().size(), 5);
}

TEST(Plan, ANewPartPrefersAReachableThenALightlyLoadedHost) {
  ModelTable table{10, 4};
  table.hosts = {{NodeId{1}, 0}, {NodeId{2}, 50}, {NodeId{3}, 20}, {NodeId{4}, 0, false}};
  table.insert_range(0, 20);
  table.settle();
  EXPECT_THAT(table.placement.nodes(), ElementsAre(NodeId{1}, NodeId{3}));
}

TEST(Plan, AscendingKeysMoveAlmostNothing) {
  ModelTable table{20, 3};
  table.fills_tail = true;
  int64_t moved = 0;
  for (int key = 0; key < 400; ++key) {
    table.insert(key);
    moved += table.settle();
  }
  EXPECT_THAT(table.segment_rows(), Each(20));
  EXPECT_LT(moved, 20);
  for (const Host& host : table.hosts) EXPECT_GE(table.survey().rows_at(host.id), 120);
}

TEST(Plan, ShrunkenNeighboursMergeAndEndAtHome) {
  ModelTable table{10, 3};
  table.insert_range(0, 60);
  table.settle();
  table.erase_range(0, 56);
  table.settle();
  EXPECT_THAT(table.placement.segments, ElementsAre(Segment{{}, NodeId{1}}));
}

TEST(Plan, ARowThatComesAndGoesCausesNoFlapping) {
  for (const bool keyed : {true, false}) {
    for (int rows = 1; rows < 70; ++rows) {
      ModelTable table{2, 2, keyed};
      table.insert_range(0, rows);
      const auto come_and_go = [&] {
        table.insert(rows);
        table.settle();
        table.erase_range(rows, rows + 1);
        table.settle();
      };
      for (int i = 0; i < 3; ++i) come_and_go();
      const uint64_t version = table.placement.version;
      come_and_go();
      EXPECT_EQ(table.placement.version, version) << rows << " rows, keyed: " << keyed;
    }
  }
}

TEST(Plan, ANewHostGetsItsShare) {
  for (const bool keyed : {true, false}) {
    ModelTable table{10, 2, keyed};
    table.insert_range(0, 120);
    table.settle();
    table.hosts.push_back({NodeId{3}});
    EXPECT_EQ(table.settle(), 40);
    EXPECT_EQ(table.survey().rows_at(NodeId{3}), 40);
  }
}

TEST(Plan, SegmentsStayFewHoweverTheTableGrows) {
  ModelTable table{2, 3};
  table.fills_tail = true;
  for (int key = 0; key < 1200; key += 6) {
    table.insert_range(key, key + 6);
    table.settle();
  }
  EXPECT_LE(table.placement.segments.size(), 3 * kSegmentsPerHost);
  EXPECT_THAT(table.segment_rows(), Each(Le(64)));
  for (const Host& host : table.hosts) {
    EXPECT_LE(std::ranges::count(table.placement.segments, host.id, &Segment::node), kSegmentsPerHost + 4);
  }
}

TEST(Plan, EqualKeysStayTogetherWithoutHoldingUpOtherSplits) {
  ModelTable table{10, 3};
  for (int i = 0; i < 1000; ++i) table.insert(20);
  table.insert_range(0, 20);
  table.settle();
  EXPECT_THAT(table.segment_rows(), ElementsAre(10, 10, 1000));
  EXPECT_FALSE(wants_another_host(table.survey()));
}

TEST(Plan, AnotherHostIsWantedOnlyWhenASplitNeedsRoom) {
  ModelTable table{10, 2};
  table.insert_range(0, 20);
  EXPECT_FALSE(wants_another_host(table.survey()));
  table.insert(20);
  EXPECT_TRUE(wants_another_host(table.survey()));
  table.settle();
  EXPECT_FALSE(wants_another_host(table.survey()));
}

TEST(Plan, AnUnsplittableTableMovesOnlyWhole) {
  ModelTable table{10, 3};
  table.splittable = false;
  table.insert_range(0, 100);
  EXPECT_EQ(table.settle(), 0);
  table.hosts.erase(table.hosts.begin());
  EXPECT_EQ(table.settle(), 100);
  EXPECT_THAT(table.segment_rows(), ElementsAre(100));
}

TEST(Plan, ALeaverIsForgottenOnceItIsEmpty) {
  ModelTable table{10, 3};
  table.insert_range(0, 30);
  table.settle();
  const std::vector leaving{NodeId{1}};
  table.hosts.erase(table.hosts.begin());
  EXPECT_FALSE(without_leavers(table.survey(), leaving));
  table.settle();
  table.placement = without_leavers(table.survey(), leaving).value();
  EXPECT_TRUE(table.placement.holds_rows(table.placement.home));
  EXPECT_EQ(table.placement.stamp_of(NodeId{1}), 0);
  EXPECT_FALSE(without_leavers(table.survey(), leaving));
}

TEST(Plan, AMoveStopsApplyingWhenItsBoundsAreGone) {
  ModelTable table{10, 2};
  table.insert_range(0, 30);
  table.settle();
  const Move move{Reason::kBalance, table.placement.segments[1].node, NodeId{3}, {"10"}, {"20"}};
  EXPECT_TRUE(applies_to(move, table.placement));
  gather_at(move.source, table.placement);
  EXPECT_FALSE(applies_to(move, table.placement));
  change_key({}, false, table.placement);
  EXPECT_FALSE(applies_to(move, table.placement));
}

void change_somehow(ModelTable& table) {
  const auto below = [](int end) { return *rc::gen::resize(100, rc::gen::inRange(0, end)); };
  const int key = below(300);
  const NodeId node{static_cast<uint32_t>(1 + below(5))};
  switch (below(6)) {
    case 0:
      return table.erase_range(key, key + below(300));
    case 1:
      for (int copies = below(40); copies > 0; --copies) table.insert(key);
      return;
    case 2:
      table.placement.capacity = 2 + below(30);
      return;
    case 3:
      if (!table.survey().is_host(node)) return table.hosts.push_back({node});
      if (table.hosts.size() > 1) std::erase_if(table.hosts, [=](const Host& host) { return host.id == node; });
      return;
    default:
      return table.insert_range(key, key + below(120));
  }
}

TEST(Plan, AnyHistorySettlesWithinTheLimits) {
  check_property(
      [](bool keyed, bool fills_tail) {
        ModelTable table{*rc::gen::inRange(2, 30), *rc::gen::inRange<uint32_t>(1, 4), keyed};
        table.fills_tail = fills_tail;
        for (int step = 0; step < 10; ++step) {
          change_somehow(table);
          const int64_t rows = table.survey().rows();
          table.settle(*rc::gen::element(3, 1000));
          const Survey survey = table.survey();
          RC_ASSERT(survey.rows() == rows);
          RC_ASSERT(std::ssize(survey.sizes) <= kSegmentsPerHost * std::ssize(survey.hosts));
          for (const NodeId node : survey.placement.nodes()) RC_ASSERT(survey.is_host(node));
          const int64_t share = rows / std::ssize(survey.hosts) + 1;
          const int64_t most = keyed ? effective_capacity(survey) : std::max(survey.placement.capacity, share * 5 / 4);
          for (const SegmentSize& size : survey.sizes) RC_ASSERT(size.rows <= most || (keyed && !size.divisible));
        }
      },
      150);
}

}  // namespace
}  // namespace spindle::core
