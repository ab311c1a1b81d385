#include "simulation.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <charconv>
#include <cstdlib>

namespace spindle::core::simulation {
namespace {

using testing::AnyOf;
using testing::StartsWith;

uint64_t from_environment(const char* name, uint64_t otherwise) {
  const char* set = std::getenv(name);
  if (set == nullptr) return otherwise;
  const std::string_view text{set};
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) throw std::invalid_argument{std::string{name} + " must be a number"};
  return value;
}

std::string first_violation(Options options) {
  for (uint64_t seed = 1; seed <= 300; ++seed) {
    const Report report = simulate(seed, options);
    if (!report.violation.empty()) return report.violation;
  }
  return "none";
}

TEST(Simulation, EverySeedKeepsTheGuarantees) {
  const uint64_t first = from_environment("SPINDLE_FIRST_SEED", 1);
  const uint64_t count = from_environment("SPINDLE_SEEDS", 200);
  for (uint64_t seed = first; seed - first < count; ++seed) {
    Report report;
    ASSERT_NO_THROW(report = simulate(seed)) << "seed " << seed;
    ASSERT_EQ(report.violation, "") << "replay with SPINDLE_FIRST_SEED=" << seed << " SPINDLE_SEEDS=1";
  }
}

TEST(Simulation, ASeedReplaysExactly) {
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    const Report report = simulate(seed);
    EXPECT_NE(simulate(seed + 100).fingerprint, report.fingerprint);
    EXPECT_EQ(simulate(seed), report) << "seed " << seed;
  }
}

TEST(Simulation, RunsGetWorkDoneAndNeedRecovery) {
  std::vector<Tally> tallies;
  for (uint64_t seed = 1; seed <= 15; ++seed) tallies.push_back(simulate(seed).tally);
  for (const auto count :
       {&Tally::commits, &Tally::snapshot_reads, &Tally::validations, &Tally::rows_moved, &Tally::corrections,
        &Tally::crashes, &Tally::recovered_commits, &Tally::recovered_rollbacks}) {
    EXPECT_THAT(tallies, testing::Contains(testing::Field(count, testing::Gt(0))));
  }
}

TEST(Simulation, CatchesASnapshotThatIsNotRewound) {
  EXPECT_THAT(first_violation({Flaw::kNoRewind}),
              AnyOf(StartsWith("snapshot:"), StartsWith("rows:"), StartsWith("serializability:")));
}

TEST(Simulation, CatchesAReaderThatDoesNotWaitForCommitsInFlight) {
  EXPECT_THAT(first_violation({Flaw::kNoWait}), AnyOf(StartsWith("snapshot:"), StartsWith("rows:")));
}

TEST(Simulation, CatchesACommitBeforeTheDecisionIsLogged) {
  EXPECT_THAT(first_violation({Flaw::kCommitBeforeDecision}), StartsWith("atomicity:"));
}

TEST(Simulation, CatchesADecisionThatIsForgottenTooEarly) {
  EXPECT_THAT(first_violation({Flaw::kForgetDecisionsEarly}), StartsWith("atomicity:"));
}

TEST(Simulation, CatchesAStaleImageThatIsBelieved) {
  EXPECT_THAT(first_violation({Flaw::kNoStampCheck}), StartsWith("rows:"));
}

TEST(Simulation, CatchesAMoveThatDoesNotKeepWritersOut) {
  EXPECT_THAT(first_violation({Flaw::kNoPlacementLock}), AnyOf(StartsWith("rows:"), StartsWith("durability:")));
}

TEST(Simulation, CatchesAValidationThatTakesNoLocks) {
  EXPECT_THAT(first_violation({Flaw::kNoCommitLock}), StartsWith("serializability:"));
}

TEST(Simulation, CatchesAReaderOfOneSiteThatPassesOverPreparedRows) {
  EXPECT_THAT(first_violation({Flaw::kNoWaitForPrepared}), StartsWith("visibility:"));
}

}  // namespace
}  // namespace spindle::core::simulation
