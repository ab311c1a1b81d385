#include "pg/txn/borrowed_snapshot.hpp"

#include "pg/txn/statements.hpp"

namespace spindle::pg {

BorrowedSnapshot::BorrowedSnapshot(Timestamp time) {
  auto moment = std::make_shared<Moment>();
  moment->set_to(time);
  original_->xmin = moment->oldest_xid();
  call([this] { PushActiveSnapshot(original_); });
  // Each query's copy is rewound as it starts.
  moment->mark(GetActiveSnapshot());
  moment->mark(original_);
  set_transaction_moment(std::move(moment));
}

BorrowedSnapshot::~BorrowedSnapshot() {
  if (std::uncaught_exceptions() == exceptions_) PopActiveSnapshot();
  Moment::unmark(original_);
  set_transaction_moment(nullptr);
}

}  // namespace spindle::pg
