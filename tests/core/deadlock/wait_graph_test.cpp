#include "core/deadlock/wait_graph.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "core/base/wire.hpp"

namespace spindle::core {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Waits = std::vector<Wait>;

// Transactions are letters. Those in lower case are background work.
Origin transaction(char name) { return {NodeId{1}, name, 7, name >= 'a'}; }

Wait waits(char name, uint32_t site, int64_t since, std::string_view blockers) {
  Wait wait{NodeId{site}, name, since, transaction(name), "a lock", false, {}};
  for (const char blocker : blockers) wait.blockers.push_back({transaction(blocker), {}});
  return wait;
}

Wait passing(Wait wait) {
  wait.passing = true;
  return wait;
}

// Each cycle as its transactions' letters, the victim first.
std::vector<std::string> deadlocks(const Waits& all) {
  std::vector<std::string> found;
  for (const Cycle& cycle : find_deadlocks(all)) {
    std::string& names = found.emplace_back();
    for (const Wait& wait : cycle) names += static_cast<char>(wait.transaction.pid);
  }
  return found;
}

TEST(WaitGraph, AChainIsNoDeadlock) {
  EXPECT_THAT(deadlocks({}), IsEmpty());
  EXPECT_THAT(deadlocks({waits('A', 1, 1, "BC"), waits('B', 2, 2, "D"), waits('C', 3, 3, "D")}), IsEmpty());
}

TEST(WaitGraph, TheLastWaitOfACycleIsItsVictim) {
  EXPECT_THAT(deadlocks({waits('A', 1, 1, "B"), waits('B', 2, 2, "A")}), ElementsAre("BA"));
  EXPECT_THAT(deadlocks({waits('A', 1, 1, "B"), waits('B', 2, 3, "C"), waits('C', 3, 2, "A")}), ElementsAre("BCA"));
  EXPECT_THAT(deadlocks({waits('A', 2, 1, "B"), waits('B', 1, 1, "A")}), ElementsAre("AB"));
}

TEST(WaitGraph, SparesThoseThatOnlyWaitForACycle) {
  EXPECT_THAT(deadlocks({waits('A', 1, 1, "B"), waits('B', 2, 2, "A"), waits('C', 2, 3, "AB")}), ElementsAre("BA"));
}

TEST(WaitGraph, PrefersBackgroundWork) {
  EXPECT_THAT(deadlocks({waits('m', 1, 1, "B"), waits('B', 2, 2, "m")}), ElementsAre("mB"));
}

TEST(WaitGraph, PrefersAnAttemptToAll) {
  Wait attempt = waits('A', 1, 1, "m");
  attempt.retrying = true;
  EXPECT_THAT(deadlocks({attempt, waits('m', 2, 2, "A")}), ElementsAre("Am"));
}

TEST(WaitGraph, LeavesACycleWithinOneSiteToThatSite) {
  EXPECT_THAT(deadlocks({waits('A', 1, 1, "B"), waits('B', 1, 2, "A")}), IsEmpty());
  EXPECT_THAT(deadlocks({waits('A', 1, 1, "B"), waits('C', 2, 2, "B"), waits('B', 1, 3, "AC")}), IsEmpty());
}

TEST(WaitGraph, APassingLockDependsOnlyOnItsOwnSite) {
  const Wait b_for_row = passing(waits('B', 1, 3, "A"));
  EXPECT_THAT(deadlocks({waits('A', 1, 1, "X"), waits('A', 2, 2, "B"), b_for_row}), IsEmpty());
  EXPECT_THAT(deadlocks({waits('A', 1, 1, "X"), waits('X', 2, 2, "B"), b_for_row}), ElementsAre("BAX"));
}

TEST(WaitGraph, OneVictimBreaksAllItsCycles) {
  EXPECT_THAT(deadlocks({waits('B', 2, 1, "A"), waits('A', 1, 2, "BC"), waits('C', 3, 3, "A")}), ElementsAre("AB"));
  EXPECT_THAT(deadlocks({waits('A', 1, 1, "B"), waits('B', 2, 2, "A"), waits('C', 2, 3, "A"), waits('A', 3, 4, "C")}),
              ElementsAre("AC"));
}

TEST(WaitGraph, SeparateCyclesHaveAVictimEach) {
  EXPECT_THAT(deadlocks({waits('A', 1, 1, "B"), waits('B', 2, 2, "A"), waits('C', 1, 4, "D"), waits('D', 2, 3, "C")}),
              ElementsAre("BA", "CD"));
}

TEST(WaitGraph, OnlyWhatBothLooksSawLasts) {
  const Waits first{waits('A', 1, 1, "BC"), waits('B', 2, 2, "A"), waits('C', 2, 2, "A")};
  Waits second{waits('A', 1, 1, "BD"), waits('B', 2, 5, "A"), waits('C', 2, 2, "A"), waits('D', 2, 2, "A")};
  ++second[2].transaction.serial;
  EXPECT_THAT(lasting_waits(first, second), ElementsAre(waits('A', 1, 1, "B")));
  EXPECT_EQ(lasting_waits(first, first), first);
}

TEST(WaitGraph, WaitsCrossTheWire) {
  Waits all{passing(waits('m', 1, -1, "AB"))};
  all[0].blockers[0].gid = "spindle:1:2:3";
  EXPECT_EQ(decode<Waits>(encode(all)), all);
}

constexpr uint32_t kSeeds = 3000;

Waits random_waits(uint32_t seed) {
  constexpr std::string_view kNames = "ABCDEFmn";
  std::mt19937 random{seed};
  Waits all;
  for (const char name : kNames) {
    for (uint32_t site = 1; site <= 3; ++site) {
      if (random() % 3 != 0) continue;
      std::string blockers{kNames[random() % kNames.size()]};
      if (random() % 3 == 0) blockers += kNames[random() % kNames.size()];
      std::erase(blockers, name);
      all.push_back(waits(name, site, static_cast<int64_t>(random() % 10), blockers));
      all.back().passing = random() % 5 == 0;
    }
  }
  return all;
}

bool depends(const Wait& wait, const Wait& other) {
  return std::ranges::count(wait.blockers, other.transaction, &Blocker::transaction) > 0 &&
         (!wait.passing || wait.site == other.site);
}

// The oracle: lets every wait that depends on no other end, and returns those that never do.
Waits stuck(Waits all) {
  for (;;) {
    const auto unhindered = std::ranges::find_if(all, [&](const Wait& wait) {
      return std::ranges::none_of(all, [&](const Wait& other) { return depends(wait, other); });
    });
    if (unhindered == all.end()) return all;
    all.erase(unhindered);
  }
}

bool some_site_sees_a_cycle(const Waits& all) {
  return std::ranges::any_of(all, [&](const Wait& wait) {
    Waits local = all;
    std::erase_if(local, [&](const Wait& other) { return other.site != wait.site; });
    return !stuck(local).empty();
  });
}

TEST(WaitGraphProperty, EachCycleIsRealSpansSitesAndHasOneVictim) {
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    const auto cycles = find_deadlocks(random_waits(seed));
    std::multiset<Origin> victims;
    for (const Cycle& cycle : cycles) victims.insert(cycle.front().transaction);
    for (const Cycle& cycle : cycles) {
      std::set<NodeId> sites;
      std::set<Origin> members;
      for (size_t i = 0; i < cycle.size(); ++i) {
        ASSERT_TRUE(depends(cycle[i], cycle[(i + 1) % cycle.size()]));
        sites.insert(cycle[i].site);
        members.insert(cycle[i].transaction);
      }
      ASSERT_GT(sites.size(), 1);
      ASSERT_EQ(std::ranges::count_if(victims, [&](const Origin& victim) { return members.contains(victim); }), 1);
    }
  }
}

TEST(WaitGraphProperty, VictimsAreFoundUntilNothingIsStuck) {
  int deadlocked = 0;
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    Waits all = random_waits(seed);
    if (some_site_sees_a_cycle(all)) continue;
    deadlocked += stuck(all).empty() ? 0 : 1;
    while (!stuck(all).empty()) {
      const auto cycles = find_deadlocks(all);
      ASSERT_THAT(cycles, testing::Not(IsEmpty()));
      for (const Cycle& cycle : cycles) {
        std::erase_if(all, [&](const Wait& wait) { return wait.transaction == cycle.front().transaction; });
      }
    }
    ASSERT_THAT(find_deadlocks(all), IsEmpty());
  }
  EXPECT_GT(deadlocked, kSeeds / 10);
}

TEST(WaitGraphProperty, SitesAgreeInWhateverOrderTheyLearnOfWaits) {
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    Waits all = random_waits(seed);
    const auto expected = find_deadlocks(all);
    std::ranges::reverse(all);
    std::ranges::rotate(all, all.begin() + static_cast<ptrdiff_t>(seed % (all.size() + 1)));
    ASSERT_EQ(find_deadlocks(all), expected) << seed;
  }
}

}  // namespace
}  // namespace spindle::core
