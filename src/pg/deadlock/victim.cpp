#include "pg/deadlock/victim.hpp"

#include <array>

#include "core/base/wire.hpp"
#include "pg/base/error.hpp"
#include "pg/base/shared_memory.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/compat.hpp"
#include "pg/deadlock/locks.hpp"

extern "C" {
#include "mb/pg_wchar.h"
#include "utils/resowner.h"
}

namespace spindle::pg {
namespace {

// Written only while its process waits, and read only by that process.
struct Explanation {
  bool pending = false;
  std::array<char, 4096> detail{};
  std::array<char, 256> hint{};
};
PerBackend<Explanation> explanations{"spindle deadlock explanations"};

void copy_clipped(const std::string& text, std::span<char> target) {
  const int length = pg_mbcliplen(text.data(), static_cast<int>(text.size()), static_cast<int>(target.size()) - 1);
  target[text.copy(target.data(), length)] = '\0';
}

Explanation* own_explanation() { return MyProc != nullptr ? explanations.of(*MyProc) : nullptr; }

// The victim's own report lists no waits, for it has found no cycle.
void explain(void* /*unused*/) {
  if (geterrcode() != ERRCODE_T_R_DEADLOCK_DETECTED) return;
  Explanation* explanation = own_explanation();
  if (explanation == nullptr || !std::exchange(explanation->pending, false)) return;
  errdetail_internal("%s", explanation->detail.data());
  errdetail_log("%s", explanation->detail.data());
  errhint("%s", explanation->hint.data());
}

// Only a context callback sees an error before a handler does. No hook surrounds every wait for a lock, so this one
// lies at the bottom of the stack for good: processes inherit it, and it is put back after an error has emptied that.
ErrorContextCallback explainer{nullptr, explain, nullptr};

void keep_explainer() {
  if (error_context_stack == nullptr) error_context_stack = &explainer;
}

void on_release(ResourceReleasePhase /*phase*/, bool is_commit, bool /*is_top_level*/, void* /*unused*/) {
  keep_explainer();
  if (is_commit) return;
  // A cancel may have overtaken the verdict.
  if (Explanation* explanation = own_explanation()) explanation->pending = false;
}

}  // namespace

bool carry_out(const Verdict& verdict) {
  const NodeId site = this_node();
  bool ended = false;
  const LockTableHeld held{LW_EXCLUSIVE};
  for (const core::Wait& wait : verdict.waits) {
    const auto process = std::ranges::find(all_backends(), wait.pid, &PGPROC::pid);
    if (wait.site != site || process == all_backends().end() || waiting_since(*process) != wait.since_us) continue;
    Explanation& explanation = *explanations.of(*process);
    copy_clipped(verdict.detail, explanation.detail);
    copy_clipped(verdict.hint, explanation.hint);
    explanation.pending = true;
    pg_write_barrier();
    RemoveFromWaitQueue(&*process, LockTagHashCode(&process->waitLock->tag));
    SetLatch(&process->procLatch);
    ended = true;
  }
  return ended;
}

void install_deadlock_details() {
  keep_explainer();
  RegisterResourceReleaseCallback(on_release, nullptr);
}

}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_end_waits) {
  using namespace spindle;
  const bytea* bytes = pg::call([=] { return PG_GETARG_BYTEA_PP(0); });
  PG_RETURN_BOOL(pg::carry_out(core::decode<pg::Verdict>({VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes)})));
}
