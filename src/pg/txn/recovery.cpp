// The job that finishes what a crash left prepared at this site, as the origins decided.
#include <set>

#include "pg/base/error.hpp"
#include "pg/history/ledger.hpp"
#include "pg/txn/decisions.hpp"
#include "pg/workers/job.hpp"

namespace spindle::pg {
namespace {

// Younger ones are almost surely about to be finished by their origin.
constexpr std::chrono::milliseconds kDoubtAfter{500};
constexpr int kRoundsPerCleanup = 20;

void resolve(const core::GlobalId& id) {
  const std::string gid = id.to_string();
  Verdict verdict;
  in_transaction([&] { verdict = verdict_on(id); });
  if (verdict.outcome == core::Outcome::kUndecided) return;
  in_transaction([&] {
    finish_prepared(gid, prepared_xid(gid), verdict.commit_time);
    const char* done = verdict.commit_time ? "committed" : "rolled back";
    call([&] { elog(LOG, "%s transaction %s, which was in doubt", done, gid.c_str()); });
  });
}

void resolve_in_doubt() {
  std::vector<std::string> gids;
  in_transaction([&] { gids = prepared_at(this_node(), kDoubtAfter); });
  std::set<NodeId> silent_origins;
  for (const std::string& gid : gids) {
    const auto id = core::GlobalId::parse(gid);
    if (!id || silent_origins.contains(id->origin)) continue;
    try {
      resolve(*id);
    } catch (const Error& error) {
      // The origin is down, or has just finished the transaction itself. Others' transactions need not wait.
      if (error.sqlstate() == ERRCODE_CONNECTION_FAILURE) {
        silent_origins.insert(id->origin);
      } else if (error.sqlstate() != ERRCODE_UNDEFINED_OBJECT) {
        call([&] { error.report(LOG); });
      }
    }
  }
  static int rounds = 0;
  if (++rounds % kRoundsPerCleanup == 0) in_transaction(forget_finished_decisions);
}

const Job kRecovery{"recovery", kDoubtAfter, resolve_in_doubt};

}  // namespace
}  // namespace spindle::pg
