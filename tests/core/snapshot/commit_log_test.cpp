#include "core/snapshot/commit_log.hpp"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>

namespace spindle::core {
namespace {

constexpr uint32_t kDatabase = 1;

// A site whose transactions begin, prepare and commit at random. Prepared ones commit at any later timestamp.
class RandomSite {
 public:
  static constexpr size_t kMostRunning = 6;

  RandomSite(uint32_t seed, Xid first_xid) : random_(seed), next_xid_(first_xid) {}

  void step() {
    if (running_.empty() || (running_.size() < kMostRunning && random_() % 2 == 0)) {
      running_[next_xid_] = 0;
      next_xid_ = std::max<Xid>(next_xid_ + 1, 3);
      return;
    }
    const auto chosen = std::next(running_.begin(), static_cast<int>(random_() % running_.size()));
    auto& [xid, prepared_at] = *chosen;
    log_.note_xid(xid);
    if (prepared_at == 0 && random_() % 2 == 0) {
      prepared_at = clock_.tick();
      return;
    }
    const Timestamp time = prepared_at == 0 ? clock_.tick() : prepared_at + static_cast<Timestamp>(random_() % 8);
    clock_.observe(time);
    log_.append({time, xid, kDatabase, false});
    committed_[xid] = time;
    running_.erase(chosen);
  }

  void check_every_time() const {
    for (Timestamp time = 0; time <= clock_.read(); ++time) {
      Visibility snapshot{next_xid_, next_xid_, {}, {}, false};
      for (const auto& [xid, prepared_at] : running_) snapshot.hide(xid, false);
      ASSERT_TRUE(log_.rewind(snapshot, kDatabase, time));
      ASSERT_LE(snapshot.running.size(), kMostRunning);
      for (const auto& [xid, committed_at] : committed_) {
        ASSERT_EQ(snapshot.sees(xid), committed_at <= time) << "xid " << xid << " at " << time;
        ASSERT_TRUE(snapshot.sees(xid) || !precedes(xid, snapshot.xmin));
      }
    }
  }

 private:
  std::mt19937 random_;
  Xid next_xid_;
  HybridClock clock_;
  std::array<CommitLog::Entry, 256> ring_{};
  CommitLog log_{ring_, 0};
  std::map<Xid, Timestamp> running_;
  std::map<Xid, Timestamp> committed_;
};

TEST(CommitLog, RewindsToExactlyTheCommitsUpToATime) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    RandomSite site{seed, seed % 2 == 0 ? 1000 : UINT32_MAX - 20};
    for (int steps = 0; steps < 150; ++steps) site.step();
    site.check_every_time();
  }
}

TEST(CommitLog, RefusesATimeThatItHasForgotten) {
  std::array<CommitLog::Entry, 2> ring{};
  CommitLog log{ring, 10};
  Visibility snapshot{20, 20, {}, {}, false};
  EXPECT_FALSE(log.rewind(snapshot, kDatabase, 9));
  for (const Xid xid : {11, 12, 13}) {
    log.note_xid(xid);
    log.append({xid, xid, kDatabase, false});
  }
  EXPECT_TRUE(log.rewind(snapshot, kDatabase, 11));
  EXPECT_FALSE(log.rewind(snapshot, kDatabase, 10));
}

TEST(CommitLog, LeavesSubtransactionsToTheirParents) {
  std::array<CommitLog::Entry, 4> ring{};
  CommitLog log{ring, 0};
  log.note_xid(13);
  log.append({1, 13, kDatabase, false});
  log.append({2, 11, kDatabase, true});
  Visibility snapshot{14, 14, {}, {}, false};
  ASSERT_TRUE(log.rewind(snapshot, kDatabase, 1));
  EXPECT_TRUE(snapshot.children_unlisted);
  EXPECT_EQ(snapshot.xmin, 11);
}

TEST(CommitLog, KeepsNoRowsForAnotherDatabase) {
  std::array<CommitLog::Entry, 4> ring{};
  CommitLog log{ring, 0};
  log.note_xid(11);
  log.append({2, 11, kDatabase + 1, false});
  Visibility snapshot{14, 14, {}, {}, false};
  ASSERT_TRUE(log.rewind(snapshot, kDatabase, 1));
  EXPECT_EQ(snapshot.xmin, 14);
  EXPECT_EQ(snapshot.xmax, 14);
}

}  // namespace
}  // namespace spindle::core
