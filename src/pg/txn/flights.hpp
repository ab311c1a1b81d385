// Waiting for the transactions in flight here that wrote what is about to be read.
//
// A transaction ends at its sites one after another, so one that is still prepared here may have been seen elsewhere,
// or even acknowledged. A reader that went past its rows would see half of it.
#pragma once

#include "pg/history/ledger.hpp"
#include "pg/reads/plan_reads.hpp"

namespace spindle::pg {

// The rows that a snapshot is wanted for. They are worked out only if something is in flight.
class Reads {
 public:
  Reads() = default;
  explicit Reads(std::function<RowsByTable()> find) : find_(std::move(find)) {}

  static Reads whole_table(Oid relid);
  // Of scalable tables only.
  static Reads of_plan(const PlannedStmt* statement, ParamListInfo parameters);

  [[nodiscard]] const RowsByTable& rows() const;

 private:
  mutable std::function<RowsByTable()> find_;
  mutable RowsByTable rows_;
};

// Returns true once the transaction has ended or turned out to commit after `time`, and false if it stays in flight
// but wrote none of the rows. One that is in doubt and did gives an error after a few seconds.
bool await_flight(const Flight& flight, Timestamp time, const Reads& reads);

// Afterwards, a snapshot of the present lacks nothing of these rows that anyone had seen before.
void await_prepared_writers(const Reads& reads);

// Whether this file is running SQL of its own, which waits for nothing.
bool is_looking_up_flight();

}  // namespace spindle::pg
