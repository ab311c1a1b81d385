// What this session knows of sequences whose home is elsewhere: their current values, and values taken in advance.
//
// A session keeps as many values as the sequence's CACHE says. A statement that keeps drawing takes growing blocks,
// and hands the surplus back when it ends, so that bulk loads leave no gaps unless another session drew meanwhile.
#pragma once

#include "core/sequences/counter.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

// The caller has locked the sequence and checked the role's privileges.
int64_t draw_from_home(Relation sequence);
void set_at_home(Relation sequence, int64_t value, bool is_called);
core::Position read_from_home(Relation sequence);

// The sequence's currval, if that came from another node.
std::optional<int64_t> remote_current_value(Oid sequence);

// For a value that a routine of this session drew or set at the home.
void set_remote_current_value(Oid sequence, int64_t value, bool drawn_last);

// The sequence that this session last drew from, if it did so at another node. Takes PostgreSQL's own lastval().
std::optional<Oid> remote_last_sequence(int64_t local_lastval);

// For a sequence whose home has moved here, once PostgreSQL knows its currval.
void forget_remote_values(Oid sequence);
void forget_all_remote_values();

// Bracket each statement. The outermost one owns the blocks taken during it.
void enter_statement() noexcept;
void leave_statement() noexcept;
// After a statement that succeeded has been left.
void hand_back_surplus();

}  // namespace spindle::pg
