#include "pg/exec/pruning.hpp"

extern "C" {
#include "utils/array.h"
}

namespace spindle::pg {
namespace {

// Finds the segments that may hold rows meeting some conditions. Equalities on the leading key columns make a
// prefix; the next column's inequalities then bound a range of keys, and so a run of segments.
class Pruner {
 public:
  Pruner(const Layout& layout, StepValues values, std::vector<core::NodeId>& found)
      : layout_(layout), values_(values), found_(found) {}

  void add(std::span<const KeyCondition> conditions) {
    // The operators are strict: nothing matches a null.
    if (std::ranges::any_of(conditions, [this](const auto& each) { return values_.nulls[each.value]; })) return;
    conditions_ = conditions;
    extend_prefix(false);
  }

 private:
  struct Term {
    FmgrInfo compare;
    Datum value;
  };
  // Where the search key stands among the keys that start with the prefix.
  enum Side : int8_t { kBefore = -1, kAfter = 1 };

  void push(const KeyCondition& condition, Datum value) {
    Term& term = prefix_.emplace_back(Term{{}, value});
    call([&] { fmgr_info(condition.compare, &term.compare); });
  }

  const KeyCondition* equality(bool is_list) const {
    const auto found = std::ranges::find_if(conditions_, [&](const KeyCondition& each) {
      return each.column == prefix_.size() && each.strategy == BTEqualStrategyNumber && each.is_list == is_list;
    });
    return found == conditions_.end() ? nullptr : &*found;
  }

  // One list at most is expanded, so that the work is no product of their lengths.
  void extend_prefix(bool within_list) {
    if (const KeyCondition* single = equality(false)) {
      push(*single, values_.values[single->value]);
      extend_prefix(within_list);
      prefix_.pop_back();
    } else if (const KeyCondition* list = within_list ? nullptr : equality(true)) {
      ArrayIterator elements =
          call([&] { return array_create_iterator(DatumGetArrayTypeP(values_.values[list->value]), 0, nullptr); });
      push(*list, 0);
      for (bool is_null = false; array_iterate(elements, &prefix_.back().value, &is_null);) {
        if (!is_null) extend_prefix(true);
      }
      prefix_.pop_back();
    } else {
      add_range();
    }
  }

  void add_range() {
    size_t first = segment_at(kBefore, true);
    size_t last = prefix_.size() == layout_.key().size() ? first : segment_at(kAfter, true);
    const size_t column = prefix_.size();
    for (const KeyCondition& bound : conditions_) {
      if (bound.column != column || bound.strategy == BTEqualStrategyNumber) continue;
      push(bound, values_.values[bound.value]);
      if (bound.strategy == BTGreaterStrategyNumber) first = std::max(first, segment_at(kAfter, false));
      if (bound.strategy == BTGreaterEqualStrategyNumber) first = std::max(first, segment_at(kBefore, true));
      if (bound.strategy == BTLessEqualStrategyNumber) last = std::min(last, segment_at(kAfter, true));
      if (bound.strategy == BTLessStrategyNumber) last = std::min(last, segment_at(kBefore, false));
      prefix_.pop_back();
    }
    for (size_t segment = first; segment <= last; ++segment) {
      const core::NodeId node = layout_.placement().segments[segment].node;
      const auto place = std::ranges::lower_bound(found_, node);
      if (place == found_.end() || *place != node) found_.insert(place, node);
    }
  }

  size_t segment_at(Side side, bool inclusive) {
    const auto& key = layout_.key();
    const int when_equal = inclusive && prefix_.size() == key.size() ? 0 : side;
    return layout_.placement().segment_of([&](size_t segment) {
      return call([&] {
        for (size_t i = 0; i < prefix_.size(); ++i) {
          const NullableDatum lower = layout_.bound(segment, i);
          if (lower.isnull) return -1;
          const int order =
              DatumGetInt32(FunctionCall2Coll(&prefix_[i].compare, key[i].collation, lower.value, prefix_[i].value));
          if (order != 0) return order < 0 ? 1 : -1;
        }
        return when_equal;
      });
    });
  }

  const Layout& layout_;
  StepValues values_;
  std::vector<core::NodeId>& found_;
  std::span<const KeyCondition> conditions_;
  std::vector<Term> prefix_;
};

}  // namespace

std::vector<core::NodeId> nodes_for(const TableUse& table, const Layout& layout, StepValues values) {
  if (table.alternatives.empty() || !layout.placement().keyed()) return layout.placement().nodes();
  std::vector<core::NodeId> found;
  Pruner pruner{layout, values, found};
  for (const auto& conditions : table.alternatives) pruner.add(conditions);
  return found;
}

}  // namespace spindle::pg
