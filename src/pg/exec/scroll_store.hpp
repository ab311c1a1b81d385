// The rows that a scan has returned, with their system columns, so that a cursor can go back over them.
//
// A Materialize node above the scan would do that too, but would hide the cursor's row from WHERE CURRENT OF.
#pragma once

#include "pg/rows/row_header.hpp"

extern "C" {
#include "utils/tuplestore.h"
}

namespace spindle::pg {

// Belongs to the memory context and resource owner that are current when it is made.
class ScrollStore {
 public:
  explicit ScrollStore(TupleDesc shape);

  // Moves one row, and puts its values and ctid in the empty slot. Empty past either end.
  std::optional<RowHeader> move(bool forwards, TupleTableSlot* row);
  // After move() has passed the last row. The store then stands at this one.
  void add(const TupleTableSlot* row, const RowHeader& header);
  void rewind();
  void clear();
  void end();

 private:
  int columns_;
  Tuplestorestate* rows_ = nullptr;
  TupleTableSlot* stored_ = nullptr;
  bool just_added_ = false;
};

}  // namespace spindle::pg
