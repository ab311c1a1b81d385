// A participant runs steps as cursors, several at once, and sends their rows a block at a time.
#pragma once

#include "pg/exec/step_run.hpp"
#include "pg/remote/service.hpp"

namespace spindle::pg {

struct BlockRequest {
  uint64_t cursor = 0;
  uint32_t most_rows = 0;
  uint32_t most_bytes = 0;

  static auto fields(auto& self) { return std::tie(self.cursor, self.most_rows, self.most_bytes); }
};

// After the last block the cursor is gone.
struct Block {
  bool last = false;
  uint64_t rows_written = 0;
  std::string_view rows;
  std::vector<Stray> strays;  // All with the last block.

  static auto fields(auto& self) { return std::tie(self.last, self.rows_written, self.rows, self.strays); }
};

// AdmissionRequest -> optional<Correction>. The site keeps the snapshot and the locks.
extern const Service kAdmitStep;
// AdmissionRequest, BlockRequest, statement, a row of parameters -> optional<Correction>, and without one a Block.
extern const Service kOpenStep;
// BlockRequest -> Block.
extern const Service kContinueStep;
// A cursor's id. Posted.
extern const Service kCloseStep;

void install_step_cursors();

}  // namespace spindle::pg
