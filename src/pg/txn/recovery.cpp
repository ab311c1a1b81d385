// The job that finishes what a crash left prepared at this site, as the origins decided.
#include "pg/base/error.hpp"
#include "pg/history/ledger.hpp"
#include "pg/txn/decisions.hpp"
#include "pg/workers/job.hpp"

namespace spindle::pg {
namespace {

using core::Recovery;

// Younger ones are almost surely about to be finished by their origin.
constexpr std::chrono::milliseconds kDoubtAfter{500};
constexpr int kRoundsPerCleanup = 20;

Recovery::Event perform(const Recovery::AskOrigin& ask) {
  core::Verdict verdict;
  in_transaction([&] { verdict = verdict_on(ask.id); });
  return Recovery::Answered{verdict};
}

Recovery::Event perform(const Recovery::Finish& finish) {
  const std::string gid = finish.id.to_string();
  in_transaction([&] {
    finish_prepared(gid, prepared_xid(gid), finish.commit_time);
    const char* done = finish.commit_time ? "committed" : "rolled back";
    call([&] { elog(LOG, "%s transaction %s, which was in doubt", done, gid.c_str()); });
  });
  return Recovery::Finished{};
}

Recovery::Event attempt(const Recovery::Action& action) {
  try {
    return std::visit([](const auto& which) { return perform(which); }, action);
  } catch (const Error& error) {
    // It is no news that the origin is down, or has just finished the transaction itself.
    const bool silent = error.sqlstate() == ERRCODE_CONNECTION_FAILURE;
    if (!silent && error.sqlstate() != ERRCODE_UNDEFINED_OBJECT) call([&] { error.report(LOG); });
    return Recovery::Failed{silent};
  }
}

void resolve_in_doubt() {
  Recovery::Found found;
  in_transaction([&] { found.gids = prepared_at(this_node(), kDoubtAfter); });
  Recovery recovery;
  for (auto action = recovery.step(found); action;) action = recovery.step(attempt(*action));
  static int rounds = 0;
  if (++rounds % kRoundsPerCleanup == 0) in_transaction(forget_finished_decisions);
}

const Job kRecovery{"recovery", kDoubtAfter, resolve_in_doubt};

}  // namespace
}  // namespace spindle::pg
