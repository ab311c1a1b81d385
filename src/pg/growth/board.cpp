#include "pg/growth/board.hpp"

#include <array>

#include "core/base/wire.hpp"
#include "pg/base/error.hpp"
#include "pg/base/shared_memory.hpp"
#include "pg/workers/roster.hpp"

extern "C" {
#include "mb/pg_wchar.h"
#include "pgstat.h"
#include "storage/condition_variable.h"
#include "storage/procarray.h"
}

namespace spindle::pg::board {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct Board {
  Oid database;
  int worker_pid;
  Ticket latest;
  Clock::time_point last_awaited;
  size_t report_size;
  std::array<char, 4096> report;
};

struct Boards {
  Boards() { ConditionVariableInit(&posted); }
  std::array<Board, roster::kMaxDatabases> all{};
  ConditionVariable posted{};
};
Shared<Boards> boards{"spindle growth"};

// The caller holds the lock exclusively.
Board& own_board() {
  auto& all = boards->all;
  if (auto* own = std::ranges::find(all, MyDatabaseId, &Board::database); own != all.end()) return *own;
  const std::vector<Oid> in_use = roster::databases();
  auto* free =
      std::ranges::find_if(all, [&](const Board& board) { return std::ranges::count(in_use, board.database) == 0; });
  if (free == all.end()) throw Error{ERRCODE_CONFIGURATION_LIMIT_EXCEEDED, "too many scalable databases"};
  return *free = {.database = MyDatabaseId};
}

Report read_report() {
  const LockHeld held{boards.lock(), LW_EXCLUSIVE};
  Board& board = own_board();
  board.last_awaited = Clock::now();
  return board.report_size == 0 ? Report{} : core::decode<Report>({board.report.data(), board.report_size});
}

}  // namespace

bool Trouble::is_wait() const {
  return sqlstate == ERRCODE_LOCK_NOT_AVAILABLE || sqlstate == ERRCODE_OBJECT_IN_USE ||
         sqlstate == ERRCODE_QUERY_CANCELED || ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_TRANSACTION_ROLLBACK;
}

Ticket draw_ticket() {
  const LockHeld held{boards.lock(), LW_EXCLUSIVE};
  Board& board = own_board();
  board.last_awaited = Clock::now();
  return ++board.latest;
}

Report await(Ticket ticket) {
  const auto deadline = Clock::now() + 100ms;
  call([] { ConditionVariablePrepareToSleep(&boards->posted); });
  for (;;) {
    Report report = read_report();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (report.settled >= ticket || left <= 0ms) {
      ConditionVariableCancelSleep();
      return report;
    }
    call([&] { ConditionVariableTimedSleep(&boards->posted, left.count(), PG_WAIT_EXTENSION); });
  }
}

bool has_worker() {
  const LockHeld held{boards.lock(), LW_EXCLUSIVE};
  return BackendPidGetProc(own_board().worker_pid) != nullptr;
}

Demand begin_round() {
  const LockHeld held{boards.lock(), LW_EXCLUSIVE};
  Board& board = own_board();
  board.worker_pid = MyProcPid;
  return {board.latest, board.latest > 0 && Clock::now() - board.last_awaited < 1s};
}

void post(Report report) {
  constexpr int kLongestMessage = 500;
  for (Trouble& trouble : report.troubles) {
    std::string& message = trouble.message;
    message.resize(pg_mbcliplen(message.data(), static_cast<int>(message.size()), kLongestMessage));
  }
  // If not all fit, keep those that will not pass by themselves.
  std::ranges::stable_sort(report.troubles, {}, &Trouble::is_wait);
  if (report.troubles.size() > 100) report.troubles.resize(100);
  while (core::encode(report).size() > sizeof(Board::report)) report.troubles.pop_back();
  const std::string bytes = core::encode(report);
  {
    const LockHeld held{boards.lock(), LW_EXCLUSIVE};
    Board& board = own_board();
    std::ranges::copy(bytes, board.report.begin());
    board.report_size = bytes.size();
  }
  call([] { ConditionVariableBroadcast(&boards->posted); });
}

}  // namespace spindle::pg::board
