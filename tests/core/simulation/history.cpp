#include "history.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace spindle::core::simulation {

TransactionId History::begin() {
  commit_times_.emplace_back();
  return commit_times_.size() - 1;
}

void History::decide(TransactionId transaction, Timestamp time) {
  if (rolled_back_[transaction]) throw Violation{fmt::format("atomicity: T{} commits after its rollback", transaction)};
  for (int key = 0; key < kKeys; ++key) {
    if (writers_.at(key)[transaction] && time <= read_until_.at(key)) {
      throw Violation{fmt::format("snapshot: T{} commits before a time at which key {} was read", transaction, key)};
    }
  }
  commit_times_[transaction] = time;
  committed_.set(transaction);
  if (!serializable_.contains(transaction)) return;
  for (const auto& [other, snapshot] : serializable_) {
    if (other == transaction || !committed_[other]) continue;
    check_serial_order(transaction, other);
    check_serial_order(other, transaction);
  }
}

void History::read_serializably(TransactionId transaction, KeyRange range, Timestamp time) {
  serializable_[transaction] = time;
  for (int key = range.first; key <= range.last; ++key) readers_.at(key).set(transaction);
}

void History::check_serial_order(TransactionId reader, TransactionId writer) const {
  if (commit_times_[writer] <= serializable_.at(reader) || commit_times_[writer] > commit_times_[reader]) return;
  for (int key = 0; key < kKeys; ++key) {
    if (readers_.at(key)[reader] && writers_.at(key)[writer]) {
      throw Violation{fmt::format("serializability: T{} missed T{} in key {}, yet commits later", reader, writer, key)};
    }
  }
}

void History::report_commit(TransactionId transaction) {
  const bool wrote = std::ranges::any_of(writers_, [&](const Transactions& writers) { return writers[transaction]; });
  if (wrote && !committed_[transaction]) {
    throw Violation{fmt::format("durability: T{} is acknowledged, but not committed", transaction)};
  }
  known_.set(transaction);
}

void History::report_rollback(TransactionId transaction) {
  if (committed_[transaction])
    throw Violation{fmt::format("atomicity: T{} is rolled back after its commit", transaction)};
  rolled_back_.set(transaction);
}

void History::check_read(KeyRange range, const std::vector<Row>& rows, const Transactions& owed,
                         std::optional<Timestamp> time) {
  check_complete(range, rows);
  Transactions allowed = committed_;
  for (TransactionId id = 0; time && id < commit_times_.size(); ++id) {
    if (commit_times_[id] > time) allowed.reset(id);
  }
  for (const auto& [key, seen] : rows) {
    const Transactions missed = writers_.at(key) & ~seen;
    if ((seen & ~allowed).any()) throw Violation{fmt::format("snapshot: key {} shows a write too early", key)};
    if (time && (missed & allowed).any()) throw Violation{fmt::format("snapshot: key {} lacks an earlier commit", key)};
    if ((missed & owed).any()) throw Violation{fmt::format("visibility: key {} lacks a commit that was known", key)};
    known_ |= seen;
    if (time) read_until_.at(key) = std::max(read_until_.at(key), *time);
  }
}

void check_complete(KeyRange range, const std::vector<Row>& rows) {
  std::array<int, kKeys> counts{};
  for (const Row& row : rows) ++counts.at(row.key);
  for (int key = range.first; key <= range.last; ++key) {
    if (counts.at(key) != 1) throw Violation{fmt::format("rows: key {} is found {} times", key, counts.at(key))};
  }
}

}  // namespace spindle::core::simulation
