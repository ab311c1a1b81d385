// The rows of sd.activity.
#include <set>

#include "core/commit/global_id.hpp"
#include "pg/base/handles.hpp"
#include "pg/deadlock/scene.hpp"

extern "C" {
#include "catalog/pg_authid.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"
}

namespace spindle::pg {
namespace {

struct Row {
  std::optional<std::string> transaction, origin, node, part, pid, usename, state, xact_start, wait_start, waits_for,
      blocked_by, gid, query;

  [[nodiscard]] TextRow columns() const {
    return {transaction, origin,     node,      part,       pid, usename, state,
            xact_start,  wait_start, waits_for, blocked_by, gid, query};
  }
};

std::string array_text(const std::set<std::string>& elements) {
  return call([&] {
    ArrayBuildState* array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
    for (const std::string& element : elements) {
      accumArrayResult(array, CStringGetTextDatum(element.c_str()), false, TEXTOID, CurrentMemoryContext);
    }
    return OidOutputFunctionCall(F_ARRAY_OUT, makeArrayResult(array, CurrentMemoryContext));
  });
}

// The rule of pg_stat_activity. A participant logs in as a site, so it is the origin's role that counts.
bool may_watch(const Process* origin) {
  return call([&] {
    if (has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS)) return true;
    const Oid role = origin != nullptr && origin->role ? get_role_oid(origin->role->c_str(), true) : InvalidOid;
    return role != InvalidOid && has_privs_of_role(GetUserId(), role);
  });
}

// Those that have a part away from their origin, or wait, or are waited for.
std::set<core::Origin> transactions_of_interest(const Scene& scene) {
  std::set<core::Origin> transactions;
  for (const SiteReport& report : scene.reports()) {
    for (const Process& process : report.processes) {
      if (!process.at_origin()) transactions.insert(process.transaction);
    }
    for (const Prepared& prepared : report.prepared) {
      if (const Process* origin = scene.origin_process(prepared.gid)) transactions.insert(origin->transaction);
    }
    for (const core::Wait& wait : report.waits) {
      transactions.insert(wait.transaction);
      for (const core::Blocker& blocker : wait.blockers) transactions.insert(blocker.transaction);
    }
  }
  return transactions;
}

Row row_about(const core::Origin& transaction, const Scene& scene) {
  const Process* origin = scene.origin_process(transaction);
  Row row;
  row.transaction = scene.name_of(transaction);
  row.origin = scene.name_of(transaction.node);
  if (origin != nullptr) row.usename = origin->role;
  if (!may_watch(origin)) {
    row.query = "<insufficient privilege>";
  } else if (origin != nullptr) {
    row.xact_start = origin->transaction_start;
    row.query = origin->query;
  }
  return row;
}

// Like pg_locks and pg_blocking_pids, this is open to every role.
void add_wait(Row& row, const core::Wait& wait, const Scene& scene) {
  std::set<std::string> blockers;
  for (const core::Blocker& blocker : wait.blockers) {
    blockers.insert(blocker.transaction.pid != 0 ? scene.name_of(blocker.transaction) : blocker.gid);
  }
  row.wait_start = call([&] { return OidOutputFunctionCall(F_TIMESTAMPTZ_OUT, TimestampTzGetDatum(wait.since_us)); });
  row.waits_for = wait.lock;
  row.blocked_by = array_text(blockers);
}

Row process_row(const Process& process, const SiteReport& report, const Scene& scene) {
  Row row = row_about(process.transaction, scene);
  row.node = scene.name_of(process.site);
  row.part = process.at_origin() ? "origin" : "participant";
  row.pid = std::to_string(process.pid);
  if (may_watch(scene.origin_process(process.transaction))) row.state = process.state;
  const auto wait = std::ranges::find(report.waits, process.pid, &core::Wait::pid);
  if (wait != report.waits.end() && wait->transaction == process.transaction) add_wait(row, *wait, scene);
  return row;
}

// Like pg_prepared_xacts, its state is open to every role.
Row prepared_row(const Prepared& prepared, const Scene& scene) {
  const Process* origin = scene.origin_process(prepared.gid);
  const auto id = core::GlobalId::parse(prepared.gid);
  Row row = origin != nullptr ? row_about(origin->transaction, scene) : Row{};
  if (origin == nullptr) row.transaction = prepared.gid;
  row.origin = scene.name_of(id ? id->origin : prepared.site);
  row.node = scene.name_of(prepared.site);
  row.part = "prepared";
  row.state = id && origin == nullptr && (prepared.overdue || !scene.heard_from(id->origin)) ? "in doubt" : "prepared";
  row.gid = prepared.gid;
  return row;
}

TextRows list_activity() {
  const Scene scene = Scene::now();
  const auto shown = transactions_of_interest(scene);
  const PortableText portable;
  TextRows rows;
  for (const SiteReport& report : scene.reports()) {
    for (const Process& process : report.processes) {
      if (shown.contains(process.transaction)) rows.push_back(process_row(process, report, scene).columns());
    }
    for (const Prepared& prepared : report.prepared) rows.push_back(prepared_row(prepared, scene).columns());
  }
  for (const NodeId node : all_nodes()) {
    if (scene.heard_from(node)) continue;
    Row row;
    row.node = scene.name_of(node);
    row.state = "unreachable";
    rows.push_back(row.columns());
  }
  std::ranges::stable_sort(
      rows, {}, [](const TextRow& row) -> const auto& { return row.front(); });
  return rows;
}

}  // namespace
}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_list_activity) {
  using namespace spindle::pg;
  return return_rows(fcinfo, is_scalable_database() ? list_activity() : TextRows{});
}
