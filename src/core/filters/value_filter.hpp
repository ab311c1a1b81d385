// A Bloom filter of pairs (node, value): which nodes may have a row with a value, and which certainly have none.
//
// Values are known by a hash. All bits of a pair lie in one cache line. Pairs are never taken out.
#pragma once

#include <cstdint>
#include <span>

#include "core/base/ids.hpp"

namespace spindle::core {

// A view of words that others may read and add to at the same time.
class ValueFilter {
 public:
  explicit ValueFilter(std::span<uint64_t> words) : words_(words) {}

  // Enough for these rows and as many again.
  static uint64_t words_for(uint64_t rows);
  // With so many pairs, about one in a thousand that were never added seems to be there.
  [[nodiscard]] uint64_t capacity() const;

  void add(NodeId node, uint64_t hash);
  // Adds the pairs of another filter of the same size.
  void add_all(std::span<const uint64_t> other);
  [[nodiscard]] bool may_have(NodeId node, uint64_t hash) const;

 private:
  std::span<uint64_t> words_;
};

}  // namespace spindle::core
