// A stand-in for one PostgreSQL server: row versions, transactions and locks, around the real clock and commit log.
#pragma once

#include <deque>
#include <memory>

#include "core/commit/global_id.hpp"
#include "core/placement/placement.hpp"
#include "core/serializable/footprint.hpp"
#include "core/snapshot/commit_log.hpp"
#include "history.hpp"
#include "scheduler.hpp"

namespace spindle::core::simulation {

enum class State : uint8_t { kRunning, kPrepared, kCommitted, kAborted };
enum class Lock : uint8_t { kNone, kShare, kExclusive };

// A transaction's part at one site.
struct Part {
  TransactionId transaction = 0;
  Xid xid = 0;
  State state = State::kRunning;
  Lock placement_lock = Lock::kNone;
  Use commit_lock;
  bool wrote = false;
  std::optional<GlobalId> id;
  std::optional<Timestamp> flight;  // See pg/history/ledger.hpp.
  std::optional<Timestamp> commit_time;

  [[nodiscard]] bool in_progress() const { return state == State::kRunning || state == State::kPrepared; }
};

template <class T>
struct Version {
  T value;
  const Part* creator = nullptr;  // Null for what was there from the start.
  const Part* deleter = nullptr;
};

// Says whose writes count.
using Sees = std::function<bool(const Part&)>;

template <class T>
bool is_visible(const Version<T>& version, const Sees& sees) {
  return (version.deleter == nullptr || !sees(*version.deleter)) &&
         (version.creator == nullptr || sees(*version.creator));
}

struct Decision {
  const Part* part;
  std::vector<NodeId> participants;
};

class Site {
 public:
  Site(Scheduler& scheduler, NodeId node, const Placement& placement);

  // Both keep only what is durable.
  void crash();
  void start();

  [[nodiscard]] Timestamp read_clock() const { return memory_->clock.read(); }
  void observe(Timestamp time);
  Timestamp new_timestamp();

  Part& begin(TransactionId transaction);
  Timestamp stamp_commit(Part& part);
  void stamp_prepare(Part& part);
  void stamp_finish(Part& part, Timestamp commit_time);
  void set_state(Part& part, State state);
  GlobalId name(Part& part);

  [[nodiscard]] Visibility present() const;
  // Throws Failure if the time is too old.
  void rewind(Visibility& snapshot, Timestamp time) const;
  [[nodiscard]] const Placement& record(const Sees& sees) const;
  [[nodiscard]] Placement image() const;
  void adjust_image(const Placement& placement);
  [[nodiscard]] std::vector<std::string> prepared_gids() const;

  NodeId id;
  bool up = false;
  uint64_t boot = 0;
  Timestamp skew = 0;  // Unlike the machine's own error, it may jump back.
  uint64_t state_changes = 0;

  std::deque<Part> parts;
  std::vector<Part*> in_progress;
  std::array<std::deque<Version<Row>>, kKeys> rows;
  std::deque<Version<Placement>> records;
  std::vector<Decision> decisions;  // Each counts once its part has committed.

 private:
  struct Memory {
    Memory(size_t log_size, Timestamp start) : ring(log_size), log(ring, start) { clock.observe(start); }

    HybridClock clock;
    std::vector<CommitLog::Entry> ring;
    CommitLog log;
    Placement learned;
    uint64_t named = 0;  // So ids repeat after each crash, but for their boot.
  };

  [[nodiscard]] Timestamp machine_time() const { return scheduler_.now() + machine_offset_; }
  void keep_clock_above(Timestamp time);

  Scheduler& scheduler_;
  Timestamp machine_offset_;
  Timestamp ceiling_ = 0;
  Xid newest_xid_;
  Xid newest_ended_;
  std::unique_ptr<Memory> memory_;
};

inline bool is_committed(const Part& part) { return part.state == State::kCommitted; }

Key bound_at(int key);
size_t segment_of(const Placement& placement, int key);
KeyRange keys_of(const Placement& placement, size_t segment);

}  // namespace spindle::core::simulation
