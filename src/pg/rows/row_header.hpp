// The system columns of a row that was read elsewhere. Transaction ids are those of the node that stores it.
#pragma once

#include <tuple>

#include "pg/base/postgres.hpp"

namespace spindle::pg {

struct RowHeader {
  TransactionId xmin = FrozenTransactionId;
  TransactionId xmax = InvalidTransactionId;
  CommandId command = FirstCommandId;
  bool from_update = false;

  static RowHeader of(TupleTableSlot* stored);
  // Has no effect on a virtual slot, which has no system columns.
  void put_on(TupleTableSlot* row) const;

  static auto fields(auto& self) { return std::tie(self.xmin, self.xmax, self.command, self.from_update); }
};

}  // namespace spindle::pg
