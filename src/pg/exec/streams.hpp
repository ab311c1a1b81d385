// One node's rows of one step, as the origin reads them.
#pragma once

#include "pg/exec/pruning.hpp"
#include "pg/exec/step_run.hpp"
#include "pg/exec/step_services.hpp"

namespace spindle::pg {

// What all the streams of one execution have in common.
struct StepCall {
  const Step& step;
  StepValues values;
  ScanSnapshot& snapshot;
};

// Lives within the current memory context. Its destructor is safe during an abort.
class Stream {
 public:
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  static std::unique_ptr<Stream> make(NodeId node, const StepCall& call, AdmissionRequest request);

  // Sets the node to work, if it is not yet.
  virtual void start() = 0;
  // Waits to hear whether the node accepts the request's claims. If not, it has done nothing.
  virtual std::optional<Correction> await_admission() = 0;
  // Before the first next(): whether the node may have found a row.
  [[nodiscard]] virtual bool has_found_rows() const = 0;
  // Moves to the next row. Its values stay valid until the next call.
  virtual bool next() = 0;
  // Before destruction, unless the transaction is aborting.
  virtual void end() {}

  [[nodiscard]] NodeId node() const { return node_; }
  [[nodiscard]] const Datum* values() const { return values_; }
  [[nodiscard]] const bool* nulls() const { return nulls_; }
  [[nodiscard]] uint64_t rows_written() const { return rows_written_; }
  // After the last row.
  [[nodiscard]] const std::vector<Stray>& strays() const { return strays_; }

 protected:
  Stream(NodeId node, const StepCall& call, AdmissionRequest request)
      : node_(node), call_(call), request_(std::move(request)) {}

  NodeId node_;
  StepCall call_;
  AdmissionRequest request_;
  Datum* values_ = nullptr;
  bool* nulls_ = nullptr;
  uint64_t rows_written_ = 0;
  std::vector<Stray> strays_;
};

}  // namespace spindle::pg
