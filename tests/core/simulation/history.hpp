// What really happened, known to no site, and the judge of what clients see.
//
// The table has a fixed set of keys. An update adds its transaction to the row's value, so a value names every
// write that it includes.
#pragma once

#include <array>
#include <bitset>
#include <map>
#include <optional>
#include <stdexcept>
#include <vector>

#include "core/snapshot/clock.hpp"

namespace spindle::core::simulation {

inline constexpr int kKeys = 8;
inline constexpr size_t kMostTransactions = 256;

using TransactionId = size_t;
using Transactions = std::bitset<kMostTransactions>;

struct Row {
  int key = 0;
  Transactions writers;
};

// Both ends are included.
struct KeyRange {
  int first = 0;
  int last = kKeys - 1;
};

struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class History {
 public:
  TransactionId begin();
  [[nodiscard]] bool is_full() const { return commit_times_.size() == kMostTransactions; }

  void wrote(TransactionId transaction, int key) { writers_.at(key).set(transaction); }
  void read_serializably(TransactionId transaction, KeyRange range, Timestamp time);
  // Its commit has become durable at the site that decides.
  void decide(TransactionId transaction, Timestamp time);
  void report_commit(TransactionId transaction);
  void report_rollback(TransactionId transaction);

  // A statement's result must hold each key once, with all of `owed` and nothing uncommitted. If it has a time, it
  // must show the commits up to then and no others, even those that are yet to be decided.
  void check_read(KeyRange range, const std::vector<Row>& rows, const Transactions& owed,
                  std::optional<Timestamp> time);

  [[nodiscard]] std::optional<Timestamp> commit_time(TransactionId id) const { return commit_times_[id]; }
  [[nodiscard]] const Transactions& committed() const { return committed_; }
  // The commits that a client has been told of or has seen. A statement that begins now must see them.
  [[nodiscard]] const Transactions& known() const { return known_; }
  [[nodiscard]] Transactions committed_writers(int key) const { return writers_.at(key) & committed_; }

 private:
  // SERIALIZABLE writers must be as if run in order of commit. Those that only read are checked as snapshots.
  void check_serial_order(TransactionId reader, TransactionId writer) const;

  std::map<TransactionId, Timestamp> serializable_;  // With the times of their snapshots.
  std::array<Transactions, kKeys> readers_;
  std::vector<std::optional<Timestamp>> commit_times_;
  Transactions committed_;
  Transactions known_;
  Transactions rolled_back_;
  std::array<Transactions, kKeys> writers_;
  std::array<Timestamp, kKeys> read_until_{};
};

// Throws unless the rows have each key of the range once.
void check_complete(KeyRange range, const std::vector<Row>& rows);

}  // namespace spindle::core::simulation
