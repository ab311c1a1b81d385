// One run of a small database under faults, decided wholly by a seed.
//
// Real: the coordinator and recovery machines, the clock and its ceiling, the commit log and its rewind, placements,
// stamps, moves and footprints. Modelled after src/pg: storage and locks (Site), the transport (Link), a site's side of
// each request (Participant) and the origin's (Transaction). Left out: savepoints, vacuum, inserts and keyless tables.
#pragma once

#include <cstdint>
#include <string>

namespace spindle::core::simulation {

// A mistake to plant, to show that the checks would notice it.
enum class Flaw : uint8_t {
  kNone,
  kNoRewind,
  kNoWait,
  kNoWaitForPrepared,
  kCommitBeforeDecision,
  kNoStampCheck,
  kNoPlacementLock,
  kForgetDecisionsEarly,
  kNoCommitLock,
};

struct Options {
  Flaw flaw = Flaw::kNone;
};

// What a run got done, so that one which checks nothing cannot pass for good.
struct Tally {
  int64_t commits = 0;
  int64_t snapshot_reads = 0;
  int64_t validations = 0;
  int64_t rows_moved = 0;
  int64_t corrections = 0;
  int64_t crashes = 0;
  int64_t recovered_commits = 0;
  int64_t recovered_rollbacks = 0;

  bool operator==(const Tally&) const = default;
};

struct Report {
  std::string violation;     // Empty if there was none.
  uint64_t fingerprint = 0;  // Of the time and every site's clock and progress, after each step.
  Tally tally;

  bool operator==(const Report&) const = default;
};

Report simulate(uint64_t seed, Options options = {});

}  // namespace spindle::core::simulation
