// Making one sample of a table from those that its nodes drew, each at its own rate.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace spindle::core {

struct Drawn {
  double rows = 0;  // At the node.
  size_t sampled = 0;
};

// How many rows to keep of each sample, so that every row of the table had the same chance, and about `wanted` at
// most remain. A node that could send none of its rows does not keep the others' out.
std::vector<size_t> rows_to_keep(std::span<const Drawn> samples, size_t wanted);

// From 1 if the values are stored in ascending order, to -1 if in descending. `by_value` has their places in storage,
// counted from 0, in the order of the values.
double correlation(std::span<const uint32_t> by_value);

}  // namespace spindle::core
