#include "core/growth/cuts.hpp"

#include <gmock/gmock.h>

namespace spindle::core {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// The positions at which parts begin, given the lengths of the runs of equal keys.
std::vector<int64_t> chosen(std::vector<int64_t> wanted, const std::vector<int64_t>& runs) {
  CutChooser chooser{std::move(wanted)};
  std::vector<int64_t> cuts;
  int64_t start = 0;
  for (const int64_t& run : runs) {
    if (chooser.cuts_before(start, start + run, &run == &runs.back())) cuts.push_back(start);
    start += run;
  }
  return cuts;
}

TEST(Cuts, AreEvenOrFilled) {
  EXPECT_THAT(even_cuts(160'000, 54'000), ElementsAre(53'334, 106'667));
  EXPECT_THAT(filled_cuts(160'000, 54'000), ElementsAre(54'000, 108'000));
  EXPECT_THAT(even_cuts(3, 2), ElementsAre(2));
  EXPECT_THAT(even_cuts(2, 2), IsEmpty());
  EXPECT_THAT(filled_cuts(4, 2), ElementsAre(2));
}

TEST(Cuts, GoToTheNearerEndOfARunThatIsNotTheSegmentsEnd) {
  EXPECT_THAT(chosen({2}, {1, 1, 1, 1}), ElementsAre(2));
  EXPECT_THAT(chosen({3}, {2, 6, 2}), ElementsAre(2));
  EXPECT_THAT(chosen({7}, {2, 6, 2}), ElementsAre(8));
  EXPECT_THAT(chosen({1}, {9, 1}), ElementsAre(9));
  EXPECT_THAT(chosen({9}, {1, 9}), ElementsAre(1));
  EXPECT_THAT(chosen({3, 6}, {10}), IsEmpty());
}

TEST(Cuts, OnlyKeysThatAscendOverTimeFillTheirSegment) {
  EXPECT_TRUE(grew_at_its_end(std::vector<int64_t>{9, 9, 4, 1}, 10));
  EXPECT_FALSE(grew_at_its_end(std::vector<int64_t>{3, 3, 3, 3}, 10)) << "one load";
  EXPECT_FALSE(grew_at_its_end(std::vector<int64_t>{9, 2, 7, 1}, 10)) << "random keys";
  EXPECT_FALSE(grew_at_its_end(std::vector<int64_t>{9, 7, 4, 2}, 1)) << "a lowered capacity";
  EXPECT_FALSE(grew_at_its_end({}, 1));
}

}  // namespace
}  // namespace spindle::core
