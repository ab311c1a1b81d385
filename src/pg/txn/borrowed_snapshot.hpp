// Makes a participant, whose own transaction is READ COMMITTED, run queries as its REPEATABLE READ origin would.
#pragma once

#include "pg/base/handles.hpp"
#include "pg/txn/moment.hpp"

namespace spindle::pg {

class BorrowedSnapshot {
 public:
  // The time of the origin's transaction.
  explicit BorrowedSnapshot(Timestamp time);
  BorrowedSnapshot(const BorrowedSnapshot&) = delete;
  BorrowedSnapshot& operator=(const BorrowedSnapshot&) = delete;
  ~BorrowedSnapshot();

 private:
  // At this level PostgreSQL hands out copies of the last snapshot that it took.
  Scoped<int> isolation_{XactIsoLevel, XACT_REPEATABLE_READ};
  Snapshot original_ = call(GetTransactionSnapshot);
  Scoped<TransactionId> xmin_{original_->xmin, original_->xmin};
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace spindle::pg
