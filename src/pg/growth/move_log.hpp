// The moves of the tables whose home is here, in sd.move_entry: those still to do, so that they resume after a
// crash, and the latest finished ones, for people.
#pragma once

#include "core/growth/move.hpp"
#include "pg/base/sql.hpp"

namespace spindle::pg {

struct LoggedMove {
  uint64_t version = 0;  // Of the placement that it was planned for.
  int step = 0;
  core::Move move;
  int64_t moved = 0;
  std::optional<std::string> started;
  std::optional<std::string> finished;

  static auto fields(auto& self) {
    return std::tie(self.version, self.step, self.move, self.moved, self.started, self.finished);
  }
};

void log_plan(const core::Placement& placement, std::span<const core::Move> moves);
void log_progress(core::TableId table, const LoggedMove& move, bool finished);
// Drops the moves that are still to do.
void abandon_plan(core::TableId table);

std::optional<LoggedMove> next_move(core::TableId table);
// Oldest first.
std::vector<LoggedMove> logged_moves(core::TableId table);

// Removes the moves of the tables that are no longer at home here.
void keep_moves_of(const std::function<bool(core::TableId)>& is_at_home);

}  // namespace spindle::pg
