#include "pg/exec/row_merger.hpp"

namespace spindle::pg {

RowMerger::RowMerger(Streams streams, std::span<const SortKey> order) : streams_(std::move(streams)), order_(order) {
  if (streams_.size() < 2) return;
  comparators_.resize(order.size());
  for (size_t i = 0; i < order.size(); ++i) {
    comparators_[i].ssup_cxt = CurrentMemoryContext;
    comparators_[i].ssup_collation = order[i].collation;
    comparators_[i].ssup_nulls_first = order[i].nulls_first;
    call([&] { PrepareSortSupportFromOrderingOp(order[i].less, &comparators_[i]); });
  }
}

const Stream* RowMerger::next() {
  if (!comparators_.empty()) return next_in_order();
  for (; opened_ < streams_.size(); ++opened_) {
    if (streams_[opened_]->next()) return streams_[opened_].get();
  }
  return nullptr;
}

const Stream* RowMerger::next_in_order() {
  const auto later = [this](const Stream* one, const Stream* other) { return comes_after(one, other); };
  const auto advance = [&](Stream* stream) {
    if (!stream->next()) return;
    heap_.push_back(stream);
    std::ranges::push_heap(heap_, later);
  };
  if (!heap_.empty()) {
    std::ranges::pop_heap(heap_, later);
    Stream* used = heap_.back();
    heap_.pop_back();
    advance(used);
  }
  for (; opened_ < streams_.size(); ++opened_) advance(streams_[opened_].get());
  return heap_.empty() ? nullptr : heap_.front();
}

bool RowMerger::comes_after(const Stream* one, const Stream* other) {
  return call([&] {
    for (size_t i = 0; i < order_.size(); ++i) {
      const uint32_t column = order_[i].column;
      const int order = ApplySortComparator(one->values()[column], one->nulls()[column], other->values()[column],
                                            other->nulls()[column], &comparators_[i]);
      if (order != 0) return order > 0;
    }
    const auto position = [this](const Stream* stream) {
      return std::ranges::find_if(streams_, [=](const auto& each) { return each.get() == stream; });
    };
    return position(one) > position(other);
  });
}

void RowMerger::end() {
  for (const auto& stream : streams_) stream->end();
}

}  // namespace spindle::pg
