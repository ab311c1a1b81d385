#include "core/growth/model_table.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/growth/cuts.hpp"

namespace spindle::core {
namespace {

int value_of(const Key& key) { return std::stoi(*key.at(0)); }

void require(bool condition, const char* what) {
  if (!condition) throw std::logic_error{what};
}

}  // namespace

ModelTable::ModelTable(int64_t capacity, uint32_t host_count, bool keyed)
    : placement(Placement::whole(TableId{1}, NodeId{1}, capacity, std::vector<std::string>(keyed ? 1 : 0, "id"))) {
  for (uint32_t id = 1; id <= host_count; ++id) hosts.push_back({NodeId{id}});
}

void ModelTable::insert(int key) {
  const auto probe = [&](size_t segment) { return key - value_of(placement.segments[segment].lower); };
  rows_[placement.segments[placement.keyed() ? placement.segment_of(probe) : 0].node].insert(key);
}

void ModelTable::insert_range(int first, int end) {
  for (int key = first; key < end; ++key) insert(key);
}

void ModelTable::erase_range(int first, int end) {
  for (auto& [node, rows] : rows_) rows.erase(rows.lower_bound(first), rows.lower_bound(end));
}

std::vector<int> ModelTable::keys_of(size_t segment) const {
  const auto& [lower, node] = placement.segments[segment];
  if (!rows_.contains(node)) return {};
  const Rows& rows = rows_.at(node);
  const Key upper = upper_bound_of(placement, segment);
  return {lower.empty() ? rows.begin() : rows.lower_bound(value_of(lower)),
          upper.empty() ? rows.end() : rows.lower_bound(value_of(upper))};
}

Survey ModelTable::survey() const {
  Survey survey{placement, {}, hosts, splittable};
  for (size_t segment = 0; segment < placement.segments.size(); ++segment) {
    const std::vector<int> keys = keys_of(segment);
    survey.sizes.push_back({std::ssize(keys), !keys.empty() && keys.front() != keys.back()});
  }
  for (const auto& [node, rows] : rows_) require(survey.rows_at(node) == std::ssize(rows), "a row is out of place");
  return survey;
}

std::vector<int64_t> ModelTable::segment_rows() const {
  std::vector<int64_t> rows;
  for (const SegmentSize& size : survey().sizes) rows.push_back(size.rows);
  return rows;
}

Division ModelTable::divide(size_t segment, int64_t capacity) const {
  const std::vector<int> keys = keys_of(segment);
  const bool filled = fills_tail && segment + 1 == placement.segments.size();
  CutChooser chooser{(filled ? filled_cuts : even_cuts)(std::ssize(keys), capacity)};
  Division division{segment, {{}}};
  for (auto run = keys.begin(); run != keys.end();) {
    const auto end = std::upper_bound(run, keys.end(), *run);
    if (chooser.cuts_before(run - keys.begin(), end - keys.begin(), end == keys.end())) {
      division.parts.push_back({{std::to_string(*run)}});
    }
    division.parts.back().rows += end - run;
    run = end;
  }
  require(division.parts.size() > 1, "a divisible segment was not cut");
  return division;
}

int64_t ModelTable::carry_out(const Move& move, int64_t increment_rows) {
  int64_t moved = 0;
  for (bool finished = false; !finished;) {
    require(applies_to(move, placement), "a planned move does not apply");
    Increment increment;
    if (const auto giver = giving_segment(move, placement)) {
      const std::vector<int> keys = keys_of(*giver);
      const bool counted = !placement.keyed() && !move.empties_source;
      auto end = keys.begin() + std::min({std::ssize(keys), increment_rows, counted ? move.rows - moved : INT64_MAX});
      if (placement.keyed() && end != keys.begin()) end = std::upper_bound(end, keys.end(), end[-1]);
      increment = {end - keys.begin(), end == keys.end(), end == keys.end() ? Key{} : Key{std::to_string(*end)}};
      for (const int key : std::span{keys.begin(), end})
        rows_[move.destination].insert(rows_[move.source].extract(key));
    }
    moved += increment.rows;
    finished = apply(move, increment, moved, placement);
    const bool stamped = placement.stamp_of(move.source) == placement.version &&
                         placement.stamp_of(move.destination) == placement.version;
    require(stamped || increment.rows == 0, "rows moved without a new stamp");
    (void)survey();
  }
  return moved;
}

int64_t ModelTable::settle(int64_t increment_rows) {
  int64_t moved = 0;
  for (int round = 0; round < 200; ++round) {
    const Survey now = survey();
    std::vector<Division> divisions;
    for (const size_t segment : overfull_segments(now)) divisions.push_back(divide(segment, effective_capacity(now)));
    const Split plan = divisions.empty() ? Split{placement, plan_moves(now)} : split(now, divisions);
    if (divisions.empty() && plan.moves.empty()) return moved;
    placement = plan.placement;
    for (const Move& move : plan.moves) moved += carry_out(move, increment_rows);
  }
  throw std::logic_error{"the table does not settle"};
}

}  // namespace spindle::core
