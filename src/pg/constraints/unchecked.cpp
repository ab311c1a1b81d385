#include "pg/constraints/unchecked.hpp"

#include <array>

#include "pg/base/shared_memory.hpp"
#include "pg/remote/origins.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "storage/procarray.h"
}

namespace spindle::pg {
namespace {

// Its owner changes it under the shared lock, and others look under the exclusive one.
struct Board {
  core::Origin owner;
  bool overtaken = false;
  size_t shown = 0;
  std::array<Mark, kMostMarksShown> marks{};
};
PerBackend<Board> boards{"spindle unchecked rows"};

size_t count = 0;

Board& own_board() { return *boards.of(*MyProc); }

void shrink_to(size_t size) {
  count = size;
  own_board().shown = std::min(count, kMostMarksShown);
}

// `wanted` is sorted and distinct.
bool overtake_here(const core::Origin& owner, const std::vector<Mark>& wanted) {
  const PGPROC* process = BackendPidGetProc(owner.pid);
  Board* board = process != nullptr ? boards.of(*process) : nullptr;
  if (board == nullptr) return false;
  std::vector<bool> shown(wanted.size());
  const LockHeld lock{boards.lock(), LW_EXCLUSIVE};
  if (board->owner != owner) return false;
  for (const Mark mark : std::span{board->marks}.first(board->shown)) {
    const auto found = std::ranges::lower_bound(wanted, mark);
    if (found != wanted.end() && *found == mark) shown[found - wanted.begin()] = true;
  }
  if (std::find(shown.begin(), shown.end(), false) != shown.end()) return false;
  board->overtaken = true;
  return true;
}

const Service kOvertake{"constraint.overtake", [](core::Reader& request, core::Writer& reply) {
                          const auto owner = request.get<core::Origin>();
                          reply.put(overtake_here(owner, request.get<std::vector<Mark>>()));
                        }};

}  // namespace

void push_mark(Mark mark) {
  const auto owner = count == 0 ? std::optional{origin_of(*MyProc, this_node())} : std::nullopt;
  const LockHeld lock{boards.lock(), LW_SHARED};
  if (owner) own_board().owner = *owner;
  if (count < kMostMarksShown) own_board().marks[count] = mark;
  shrink_to(count + 1);
}

size_t mark_count() { return count; }

void drop_marks_from(size_t first) {
  if (first >= count) return;
  const LockHeld lock{boards.lock(), LW_SHARED};
  shrink_to(first);
}

void forget_being_overtaken() {
  const LockHeld lock{boards.lock(), LW_SHARED};
  own_board().overtaken = false;
}

bool pass_marks_from(size_t first) {
  if (first >= count) return true;
  const LockHeld lock{boards.lock(), LW_SHARED};
  if (own_board().overtaken) return false;
  shrink_to(first);
  return true;
}

bool overtake(const core::Origin& other, std::vector<Mark> marks) {
  std::ranges::sort(marks);
  marks.erase(std::unique(marks.begin(), marks.end()), marks.end());
  return core::decode<bool>(kOvertake.call(other.node, core::encode(other, marks), Stay::kNo));
}

}  // namespace spindle::pg
