#include "core/filters/value_filter.hpp"

#include <algorithm>
#include <array>
#include <atomic>

namespace spindle::core {
namespace {

constexpr uint64_t kWordsPerLine = 8;
constexpr uint64_t kPairsPerWord = 4;
constexpr uint64_t kFewestLines = 128;

// SplitMix64's finalizer.
uint64_t mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// One bit in each word of one line.
struct Bits {
  Bits(std::span<uint64_t> words, NodeId node, uint64_t hash) {
    const uint64_t pair = mix(hash ^ mix(static_cast<uint64_t>(node)));
    line = words.subspan(pair % (words.size() / kWordsPerLine) * kWordsPerLine, kWordsPerLine);
    for (uint64_t choices = mix(pair); uint64_t & mask : masks) {
      mask = uint64_t{1} << (choices % 64);
      choices /= 64;
    }
  }

  std::span<uint64_t> line;
  std::array<uint64_t, kWordsPerLine> masks{};
};

}  // namespace

uint64_t ValueFilter::words_for(uint64_t rows) {
  return std::max(2 * rows / kPairsPerWord / kWordsPerLine + 1, kFewestLines) * kWordsPerLine;
}

uint64_t ValueFilter::capacity() const { return words_.size() * kPairsPerWord; }

void ValueFilter::add(NodeId node, uint64_t hash) {
  const Bits bits{words_, node, hash};
  for (size_t i = 0; i < kWordsPerLine; ++i) std::atomic_ref{bits.line[i]} |= bits.masks[i];
}

void ValueFilter::add_all(std::span<const uint64_t> other) {
  for (size_t i = 0; i < words_.size(); ++i) std::atomic_ref{words_[i]} |= other[i];
}

bool ValueFilter::may_have(NodeId node, uint64_t hash) const {
  const Bits bits{words_, node, hash};
  for (size_t i = 0; i < kWordsPerLine; ++i) {
    if ((std::atomic_ref{bits.line[i]} & bits.masks[i]) == 0) return false;
  }
  return true;
}

}  // namespace spindle::core
