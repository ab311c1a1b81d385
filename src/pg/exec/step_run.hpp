// One execution of a step on the rows stored here, for a participant or for the origin itself.
#pragma once

#include "pg/exec/admission.hpp"
#include "pg/exec/prepared_step.hpp"
#include "pg/rows/forwarding.hpp"

namespace spindle::pg {

// A row that a step was about to lock or change, when it found that an update had taken it to another node.
struct Stray {
  Forward forward;
  RowLock lock;

  static auto fields(auto& self) { return std::tie(self.forward, self.lock); }
};

// What the executor holds belongs to the current memory context and resource owner. After an error, they free it.
class StepRun {
 public:
  // The values are the step's parameters, and must outlive the run.
  StepRun(std::shared_ptr<PreparedStep> step, const Datum* values, const bool* nulls, const Admission& admission);

  // The next row, with all its values extracted, or null.
  TupleTableSlot* next();
  void end();
  // The step has passed over these, and the origin must catch up with them.
  std::vector<Stray> take_strays() { return std::exchange(strays_, {}); }

  [[nodiscard]] uint64_t rows_written() const { return lookup_ ? 0 : query_->estate->es_processed; }
  [[nodiscard]] const RowCodec& result_codec() const { return step_->result_codec(result_); }

 private:
  std::shared_ptr<PreparedStep> step_;
  int isolation_;
  TupleDesc result_ = nullptr;
  std::optional<LookupRun> lookup_;
  QueryDesc* query_ = nullptr;  // Unless it is a look-up.
  std::vector<Stray> strays_;
};

}  // namespace spindle::pg
