// One execution of a step on the rows stored here, for a participant or for the origin itself.
#pragma once

#include "pg/exec/admission.hpp"
#include "pg/exec/prepared_step.hpp"

namespace spindle::pg {

// What the executor holds belongs to the current memory context and resource owner. After an error, they free it.
class StepRun {
 public:
  // The values are the step's parameters, and must outlive the run.
  StepRun(std::shared_ptr<PreparedStep> step, const Datum* values, const bool* nulls, const Admission& admission);

  // The next row, with all its values extracted, or null.
  TupleTableSlot* next();
  void end();

  [[nodiscard]] uint64_t rows_written() const { return query_->estate->es_processed; }
  [[nodiscard]] const RowCodec& result_codec() const { return step_->result_codec(query_->tupDesc); }

 private:
  std::shared_ptr<PreparedStep> step_;
  int isolation_;
  QueryDesc* query_ = nullptr;
};

}  // namespace spindle::pg
