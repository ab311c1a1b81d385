#include "validation.hpp"

#include <algorithm>

namespace spindle::core::simulation {
namespace {

enum Strategy : uint16_t { kAtLeast, kAtMost };

std::vector<int> keys_in(const RowSet& rows) {
  const std::vector<Box> boxes = rows.boxes();
  std::vector<int> keys;
  for (int key = 0; key < kKeys; ++key) {
    const auto meets = [key](const Bound& bound) {
      return bound.strategy == kAtLeast ? key >= std::stoi(bound.value) : key <= std::stoi(bound.value);
    };
    if (std::ranges::any_of(boxes, [&](const Box& box) { return std::ranges::all_of(box, meets); }))
      keys.push_back(key);
  }
  return keys;
}

Task hold_rows_read(Transaction& transaction, const Footprint& footprint, Timestamp time, bool& moved) {
  const Request hold = [time](Participant& at) { return at.hold_rows(time); };
  for (const auto& [node, tables] : footprint.visits()) {
    if (!tables.at(kTable).reads) continue;
    co_await transaction.call(node, hold);
    moved = moved || transaction.answer.rows_moved;
  }
}

}  // namespace

RowSet rows_in(KeyRange range) {
  return RowSet::of(
      {{"key", kAtLeast, 0, std::to_string(range.first)}, {"key", kAtMost, 0, std::to_string(range.last)}});
}

Task validate(Transaction& transaction, Footprint& footprint, Timestamp time) {
  bool moved = false;
  co_await hold_rows_read(transaction, footprint, time, moved);
  if (moved) {
    footprint.extend(kTable, transaction.world.nodes());
    co_await hold_rows_read(transaction, footprint, time, moved);
  }
  Balance balance;
  for (const auto& [node, tables] : footprint.visits()) {
    const Use use = tables.at(kTable);
    const std::vector<int> keys = use.reads ? keys_in(footprint.rows_read(kTable)) : std::vector<int>{};
    const Request check = [=](Participant& at) { return at.find_changes(use, keys, time); };
    co_await transaction.call(node, check);
    balance.add(transaction.answer.balance);
  }
  if (!balance.is_even()) throw Failure{};
  ++transaction.world.tally.validations;
}

}  // namespace spindle::core::simulation
