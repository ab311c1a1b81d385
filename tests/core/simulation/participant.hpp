// One transaction's work at one site, be that its origin. Each request may throw Failure.
#pragma once

#include "core/commit/recovery.hpp"
#include "core/growth/move.hpp"
#include "core/serializable/balance.hpp"
#include "core/snapshot/reading.hpp"
#include "world.hpp"

namespace spindle::core::simulation {

struct Scan {
  KeyRange range;
  bool writes = false;  // Then the range is one key, which is updated.
  Reading reading = Reading::kSole;
  Timestamp time = 0;
  uint64_t stamp = 0;
};

struct Answer {
  bool failed = false;
  bool wrote = false;
  std::vector<Row> rows;
  std::optional<Placement> placement;  // For a scan, a correction.
  Increment increment;
  bool rows_moved = false;
  Balance balance;
  Verdict verdict;
  std::vector<std::string> gids;
};

class Participant {
 public:
  Participant(World& world, Site& site, TransactionId transaction)
      : world_(world), site_(site), scheduler_(world.scheduler), transaction_(transaction) {}

  Task tell_time();
  Task scan(Scan scan);
  Task read_placement(Timestamp time);

  Task lock_for_move(Lock mode, uint64_t stamp);
  Task give_rows(KeyRange range, int64_t most);
  Task take_rows(std::vector<Row> rows);
  Task record(Placement placement);

  Task hold_rows(Timestamp time);
  Task find_changes(Use use, std::vector<int> keys, Timestamp time);

  Task prepare(GlobalId id);
  Task finish(GlobalId id, std::optional<Timestamp> commit_time);
  Task commit_alone();
  // Makes the stamped part durable, which decides its transaction.
  void commit();
  // Leaves a prepared part as it is.
  void abort();
  Task dismiss();

  Task tell_outcome(GlobalId id);
  Task list_prepared();

  Part& part();
  [[nodiscard]] bool wrote() const { return part_ != nullptr && part_->wrote; }

  Answer answer;  // To the request that is being served.

 private:
  Task lock_placement(Lock mode);
  Task await_prepared_writers(KeyRange range);
  Task take_view(Timestamp time, Visibility& snapshot);
  Task update(int key, const Sees& sees, bool repeatable);
  [[nodiscard]] Sees under(const Visibility& snapshot) const;

  World& world_;
  Site& site_;
  Scheduler& scheduler_;
  TransactionId transaction_;
  Part* part_ = nullptr;
};

}  // namespace spindle::core::simulation
