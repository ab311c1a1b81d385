#include "core/serializable/footprint.hpp"

#include <gtest/gtest.h>

#include <array>

#include "core/serializable/balance.hpp"

namespace spindle::core {
namespace {

RowSet equal(const std::string& column, size_t value) { return RowSet::of({{column, 3, 23, std::to_string(value)}}); }

RowSet any_of(const std::string& column, size_t count) {
  RowSet rows = RowSet::none();
  for (size_t value = 0; value < count; ++value) rows.unite(equal(column, value));
  return rows;
}

TEST(RowSet, RemembersARepeatedReadOnce) {
  RowSet rows = any_of("id", 2);
  rows.unite(equal("id", 1));
  EXPECT_EQ(rows.boxes().size(), 2);
}

TEST(RowSet, AllAbsorbsAUnionAndLeavesAnIntersection) {
  RowSet rows = equal("id", 1);
  rows.intersect(RowSet::all());
  EXPECT_EQ(rows.boxes(), equal("id", 1).boxes());
  rows.unite(RowSet::all());
  rows.unite(equal("id", 2));
  EXPECT_EQ(rows.boxes(), RowSet::all().boxes());
  rows.intersect(RowSet::none());
  EXPECT_TRUE(rows.boxes().empty());
}

TEST(RowSet, IntersectsEachBoxWithEach) {
  RowSet rows = any_of("a", 2);
  rows.intersect(any_of("b", 3));
  EXPECT_EQ(rows.boxes().size(), 6);
  for (const Box& box : rows.boxes()) EXPECT_EQ(box.size(), 2);
}

TEST(RowSet, StaysSmallByGrowing) {
  EXPECT_FALSE(any_of("id", RowSet::kMostBoxes).is_all());
  EXPECT_TRUE(any_of("id", RowSet::kMostBoxes + 1).is_all());
  RowSet rows = any_of("a", 1000);
  rows.intersect(any_of("b", 100));
  EXPECT_EQ(rows.boxes(), any_of("b", 100).boxes());
}

TEST(Balance, AMoveCancelsOutAndAChangeDoesNot) {
  const Balance row{5, UINT64_MAX};
  Balance source;
  source.subtract(row);
  EXPECT_FALSE(source.is_even());
  Balance changed = source;
  changed.add({5, 1});
  EXPECT_FALSE(changed.is_even());
  source.add(row);
  EXPECT_TRUE(source.is_even());
}

TEST(Footprint, VisitsEachNodeOnceAndInOrder) {
  Footprint footprint;
  footprint.read(7, equal("id", 1), std::array{NodeId{3}});
  footprint.read(7, equal("id", 2), std::array{NodeId{1}});
  footprint.write(7, std::array{NodeId{2}, NodeId{3}});
  const Footprint::Visits expected{{NodeId{1}, {{7, {.reads = true}}}},
                                   {NodeId{2}, {{7, {.writes = true}}}},
                                   {NodeId{3}, {{7, {.reads = true, .writes = true}}}}};
  EXPECT_EQ(footprint.visits(), expected);
  EXPECT_EQ(footprint.rows_read(7).boxes().size(), 2);
}

TEST(Footprint, FollowsRowsToMoreNodesWithTheSameBounds) {
  Footprint footprint;
  footprint.read(7, equal("id", 1), std::array{NodeId{1}});
  footprint.extend(7, std::array{NodeId{2}});
  EXPECT_TRUE(footprint.visits().at(NodeId{2}).at(7).reads);
  EXPECT_EQ(footprint.rows_read(7).boxes(), equal("id", 1).boxes());
  footprint.forget_bounds();
  EXPECT_TRUE(footprint.rows_read(7).is_all());
}

}  // namespace
}  // namespace spindle::core
