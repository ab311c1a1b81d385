// Where sessions that wait in sd_settle meet this database's growth job, in shared memory.
//
// A session draws a ticket. A table is settled for that ticket once the job, after reading the ticket, has found
// nothing due in it. After each round the job posts how far it is, and what stands in its way.
#pragma once

#include "pg/base/names.hpp"

namespace spindle::pg::board {

using Ticket = uint64_t;

struct Trouble {
  RelationName table;
  int sqlstate = 0;
  std::string message;   // Without the error's detail, which may quote rows that the reader may not see.
  bool is_move = false;  // Otherwise the job could not even count the rows.
  int64_t lasted_ms = 0;

  // Whether it ends when some other transaction does.
  [[nodiscard]] bool is_wait() const;

  static auto fields(auto& self) {
    return std::tie(self.table, self.sqlstate, self.message, self.is_move, self.lasted_ms);
  }
};

struct Report {
  Ticket round = 0;    // The latest ticket when the round began.
  Ticket settled = 0;  // For this one, every table is settled.
  size_t unsettled_tables = 0;
  std::vector<Trouble> troubles;

  static auto fields(auto& self) { return std::tie(self.round, self.settled, self.unsettled_tables, self.troubles); }
};

// For sessions.
Ticket draw_ticket();
// Returns when the ticket is settled, or else after a moment.
Report await(Ticket ticket);
bool has_worker();

// For the job.
struct Demand {
  Ticket ticket = 0;
  bool awaited = false;  // Whether a session still waits.
};
Demand begin_round();
void post(Report report);

}  // namespace spindle::pg::board
