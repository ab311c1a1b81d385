// Makes one sequence of the nodes' rows: one stream after another, or merged if the step is ordered.
#pragma once

#include "pg/exec/dispatch.hpp"

extern "C" {
#include "utils/sortsupport.h"
}

namespace spindle::pg {

class RowMerger {
 public:
  RowMerger(Streams streams, std::span<const SortKey> order);

  // The stream that stands at the next row, or null.
  const Stream* next();
  void end();

  [[nodiscard]] const Streams& streams() const { return streams_; }

 private:
  const Stream* next_in_order();
  bool comes_after(const Stream* one, const Stream* other);

  Streams streams_;
  std::span<const SortKey> order_;
  size_t opened_ = 0;
  std::vector<SortSupportData> comparators_;
  std::vector<Stream*> heap_;
};

}  // namespace spindle::pg
