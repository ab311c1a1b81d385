#include "core/statistics/samples.hpp"

#include <gmock/gmock.h>

namespace spindle::core {
namespace {

using testing::ElementsAre;
using Samples = std::vector<Drawn>;
using Places = std::vector<uint32_t>;

TEST(RowsToKeep, ASmallTableIsKeptWhole) {
  EXPECT_THAT(rows_to_keep(Samples{{7, 7}, {0, 0}, {30, 30}}, 100), ElementsAre(7, 0, 30));
}

TEST(RowsToKeep, NodesCountByTheirRows) {
  EXPECT_THAT(rows_to_keep(Samples{{9000, 100}, {1000, 100}}, 100), ElementsAre(90, 10));
}

TEST(RowsToKeep, TheThinnestSampleSetsTheRate) {
  EXPECT_THAT(rows_to_keep(Samples{{1000, 10}, {2000, 100}, {500, 0}}, 100), ElementsAre(10, 20, 0));
}

TEST(Correlation, FollowsTheOrderOfStorage) {
  EXPECT_DOUBLE_EQ(correlation(Places{0, 1, 2, 3}), 1);
  EXPECT_DOUBLE_EQ(correlation(Places{3, 2, 1, 0}), -1);
  EXPECT_DOUBLE_EQ(correlation(Places{1, 3, 0, 2}), 0);
}

}  // namespace
}  // namespace spindle::core
