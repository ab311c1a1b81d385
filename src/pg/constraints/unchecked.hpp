// Which of two transactions that have stored conflicting rows at different nodes goes first.
//
// Each stores its row and then probes, so at least one finds the other. If both do, they must not both wait. So an
// origin shows, in shared memory, a mark for each row that it has yet to check. Another transaction may *overtake*
// such a row: it goes on as if the row were not there, and leaves word. The overtaken one cannot pass its rows on the
// strength of an earlier probe. It probes again, finds the other's row checked, and waits for that transaction.
#pragma once

#include "core/commit/origin.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

// A hash that both a row's writer and its finder can compute.
enum class Mark : uint64_t {};

// Marks beyond so many are not shown, and their rows cannot be overtaken.
inline constexpr size_t kMostMarksShown = 4096;

// This transaction's marks are a stack.
void push_mark(Mark mark);
size_t mark_count();
void drop_marks_from(size_t first);

// Before each probe of the marked rows.
void forget_being_overtaken();
// Drops the marks and returns true, unless this transaction has been overtaken since then.
bool pass_marks_from(size_t first);

// Succeeds if the other transaction shows all these marks.
bool overtake(const core::Origin& other, std::vector<Mark> marks);

}  // namespace spindle::pg
