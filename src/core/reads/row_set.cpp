#include "core/reads/row_set.hpp"

namespace spindle::core {

RowSet RowSet::of(Box box) {
  RowSet rows;
  rows.boxes_.insert(std::move(box));
  return rows;
}

void RowSet::unite(const RowSet& other) {
  if (is_all()) return;
  boxes_.insert(other.boxes_.begin(), other.boxes_.end());
  if (is_all() || boxes_.size() > kMostBoxes) *this = all();
}

void RowSet::intersect(const RowSet& other) {
  // Either set holds the intersection.
  if (boxes_.size() * other.boxes_.size() > kMostBoxes) {
    if (other.boxes_.size() < boxes_.size()) *this = other;
    return;
  }
  std::set<Box> product;
  for (const Box& one : boxes_) {
    for (Box both : other.boxes_) {
      both.insert(both.end(), one.begin(), one.end());
      product.insert(std::move(both));
    }
  }
  boxes_ = std::move(product);
}

}  // namespace spindle::core
