#include "pg/deadlock/scene.hpp"

#include "core/base/wire.hpp"
#include "pg/compat.hpp"
#include "pg/deadlock/locks.hpp"
#include "pg/remote/origins.hpp"
#include "pg/txn/decisions.hpp"

extern "C" {
#include "utils/backend_status.h"
}

namespace spindle::pg {
namespace {

// Both read the functions behind the system views, which lock no catalog.
constexpr const char* kProcessesSql =
    "SELECT pid, pg_get_userbyid(usesysid), replace(state, 'fastpath function call', 'active'), xact_start, query "
    "FROM pg_stat_get_activity(NULL) WHERE datid = $1::oid";
constexpr const char* kPreparedSql =
    "SELECT transaction, gid, prepared < clock_timestamp() - interval '1 s' "
    "FROM pg_prepared_xact() WHERE dbid = $1::oid";

std::vector<Process> local_processes() {
  call(pgstat_clear_backend_activity_snapshot);  // Or a transaction would see the same every time.
  const NodeId site = this_node();
  std::vector<Process> processes;
  for (const TextRow& row : run_sql_as_site(kProcessesSql, {std::to_string(MyDatabaseId)})) {
    const int pid = std::stoi(row[0].value());
    const auto process = std::ranges::find(all_backends(), pid, &PGPROC::pid);
    if (process == all_backends().end() || compat::local_transaction_id(*process) == InvalidLocalTransactionId)
      continue;
    processes.push_back({site, pid, origin_of(*process, site), process->xid, row[1], row[2], row[3], row[4]});
  }
  return processes;
}

SiteReport local_report() {
  SiteReport report{this_node(), boot_id(), {}, {}, {}};
  std::map<TransactionId, std::string> gids;
  for (const TextRow& row : run_sql_as_site(kPreparedSql, {std::to_string(MyDatabaseId)})) {
    gids[std::stoul(row[0].value())] = row[1].value();
    report.prepared.push_back({report.site, row[1].value(), row[2] == "t"});
  }
  report.waits = local_waits(gids);
  report.processes = local_processes();
  return report;
}

}  // namespace

Scene Scene::now() {
  Survey survey;
  return Scene{ask(survey, other_nodes(), std::chrono::seconds{3})};
}

std::vector<SiteReport> Scene::ask(Survey& survey, const Addresses& nodes, std::chrono::milliseconds patience) {
  std::vector<SiteReport> reports;
  for (const auto& [node, answer] : survey.ask(nodes, patience, "SELECT sd.site_report()")) {
    reports.push_back(core::decode<SiteReport>(answer));
  }
  return reports;
}

Scene::Scene(std::vector<SiteReport> others) : reports_(std::move(others)), nodes_(node_entries()) {
  reports_.push_back(local_report());
  std::ranges::sort(reports_, {}, &SiteReport::site);
  for (SiteReport& report : reports_) {
    for (core::Wait& wait : report.waits) {
      for (core::Blocker& blocker : wait.blockers) {
        const Process* origin = blocker.gid.empty() ? origin_process(blocker.transaction) : origin_process(blocker.gid);
        if (origin != nullptr) blocker.transaction = origin->transaction;
      }
    }
  }
}

bool Scene::heard_from(NodeId node) const { return std::ranges::count(reports_, node, &SiteReport::site) > 0; }

std::vector<core::Wait> Scene::waits() const {
  std::vector<core::Wait> all;
  for (const SiteReport& report : reports_) all.insert(all.end(), report.waits.begin(), report.waits.end());
  return all;
}

const Process* Scene::origin_process(const core::Origin& transaction) const {
  const auto report = std::ranges::find(reports_, transaction.node, &SiteReport::site);
  if (report == reports_.end()) return nullptr;
  const auto found = std::ranges::find(report->processes, transaction.pid, &Process::pid);
  if (found == report->processes.end() || !found->at_origin()) return nullptr;
  return transaction.serial == kWholeSession || found->transaction == transaction ? &*found : nullptr;
}

const Process* Scene::origin_process(const std::string& gid) const {
  const auto id = core::GlobalId::parse(gid);
  if (!id) return nullptr;
  const auto report = std::ranges::find(reports_, id->origin, &SiteReport::site);
  if (report == reports_.end() || report->boot != id->boot) return nullptr;
  const auto found = std::ranges::find(report->processes, static_cast<TransactionId>(id->xid), &Process::xid);
  return found != report->processes.end() ? &*found : nullptr;
}

std::string Scene::name_of(NodeId node) const {
  const auto found = std::ranges::find(nodes_, node, &NodeEntry::id);
  return found != nodes_.end() ? found->name : fmt::format("node {}", static_cast<uint32_t>(node));
}

std::string Scene::name_of(const core::Origin& transaction) const {
  return fmt::format("{}/{}", name_of(transaction.node), transaction.pid);
}

}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_site_report) {
  using namespace spindle;
  const std::string bytes = core::encode(pg::local_report());
  return PointerGetDatum(
      pg::call([&] { return cstring_to_text_with_len(bytes.data(), static_cast<int>(bytes.size())); }));
}
