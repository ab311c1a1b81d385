#include "pg/growth/settle.hpp"

#include <map>

#include "pg/catalog/tables.hpp"
#include "pg/growth/board.hpp"
#include "pg/growth/job.hpp"
#include "pg/growth/locks.hpp"
#include "pg/remote/link.hpp"
#include "pg/remote/service.hpp"

namespace spindle::pg {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

// How long a trouble must last before the caller hears of it.
constexpr milliseconds kPatienceWithErrors = 1s;
constexpr milliseconds kPatienceWithSelf = 500ms;
constexpr milliseconds kPatienceWithOthers = 60s;
constexpr milliseconds kPatienceWithoutWorker = 15s;

const Service kDrawTicket{"growth.draw_ticket", [](core::Reader& /*request*/, core::Writer& reply) {
                            reply.put(board::draw_ticket());
                            wake_growth_job();
                          }};

const Service kAwait{"growth.await", [](core::Reader& request, core::Writer& reply) {
                       const auto ticket = request.get<board::Ticket>();
                       const board::Report report = board::await(ticket);
                       // The job may have taken the ticket for abandoned while the caller waited at another node.
                       if (report.settled < ticket) wake_growth_job();
                       reply.put(report, board::has_worker());
                     }};

const Service kOwnLock{"growth.own_lock", [](core::Reader& request, core::Writer& reply) {
                         const auto table = request.get<RelationName>();
                         const auto site = ActingAs::superuser();
                         const Oid relid = call([&] {
                           return get_relname_relid(table.name.c_str(), get_namespace_oid(table.schema.c_str(), true));
                         });
                         // This transaction may have dropped or renamed it, which takes the strongest lock.
                         reply.put(relid == InvalidOid ? AccessExclusiveLock : own_lock_on(relid));
                       }};

const Service kNamesNode{"growth.names_node", [](core::Reader& request, core::Writer& reply) {
                           const auto node = request.get<NodeId>();
                           reply.put(std::ranges::any_of(recorded_placements(), [node](const auto& record) {
                             return record.second.home == node || record.second.stamp_of(node) != 0;
                           }));
                         }};

std::vector<NodeId> homes() {
  std::vector<NodeId> found;
  for (const auto& [relid, placement] : recorded_placements()) {
    if (std::ranges::count(found, placement.home) == 0) found.push_back(placement.home);
  }
  return found;
}

// The strongest lock that this transaction holds on the table at any site.
LOCKMODE own_lock_anywhere(const RelationName& table) {
  std::vector<NodeId> nodes{this_node()};
  for (const Link* link : Link::in_use()) {
    if (link->in_transaction()) nodes.push_back(link->node());
  }
  LOCKMODE strongest = NoLock;
  for (const std::string& reply : kOwnLock.call_each(nodes, core::encode(table), Stay::kNo)) {
    strongest = std::max(strongest, core::decode<LOCKMODE>(reply));
  }
  return strongest;
}

Error cannot_settle(int sqlstate, const board::Trouble& trouble, std::string_view cause) {
  return {sqlstate, fmt::format("table \"{}\" cannot settle: {}", trouble.table.name, cause)};
}

// Throws if the trouble is not going to pass. Returns whether the table is this transaction's alone for now, with
// nothing known to be due: that is no reason to wait or to fail.
bool weigh(const board::Trouble& trouble, milliseconds waited) {
  const milliseconds lasted = std::min(waited, milliseconds{trouble.lasted_ms});
  if (!trouble.is_wait()) {
    if (lasted < kPatienceWithErrors) return false;
    throw cannot_settle(trouble.sqlstate, trouble, trouble.message).hint("The move is tried again in the background.");
  }
  const LOCKMODE own_lock = own_lock_anywhere(trouble.table);
  if (own_lock == AccessExclusiveLock && !trouble.is_move) return true;
  if (own_lock != NoLock && lasted >= kPatienceWithSelf) {
    throw cannot_settle(ERRCODE_OBJECT_IN_USE, trouble, "this transaction is using it")
        .hint("Call sd_settle after the transaction has ended.");
  }
  if (lasted < kPatienceWithOthers) return false;
  throw cannot_settle(ERRCODE_OBJECT_IN_USE, trouble, "another transaction is using it")
      .detail(fmt::format("The last attempt ended with: {}.", trouble.message))
      .hint("Look for long or prepared transactions in pg_stat_activity and pg_prepared_xacts at each node.");
}

bool is_settled(NodeId home, board::Ticket ticket, milliseconds waited) {
  const std::string reply = kAwait.call(home, core::encode(ticket), Stay::kNo);
  core::Reader in{reply};
  const auto report = in.get<board::Report>();
  if (report.settled >= ticket) return true;
  if (!in.get<bool>() && report.round < ticket && waited >= kPatienceWithoutWorker) {
    throw Error{ERRCODE_INSUFFICIENT_RESOURCES,
                fmt::format("node \"{}\" is not running its growth job", node_entry(home).name)}
        .hint("Its max_worker_processes may be too low; its log says more.");
  }
  if (report.round < ticket) return false;
  size_t excused = 0;
  for (const board::Trouble& trouble : report.troubles) excused += weigh(trouble, waited) ? 1 : 0;
  return excused == report.unsettled_tables;
}

}  // namespace

void settle() {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<NodeId> nodes = homes();
  std::map<NodeId, board::Ticket> tickets;
  for (size_t i = 0; const std::string& reply : kDrawTicket.call_each(nodes, {}, Stay::kNo)) {
    tickets[nodes[i++]] = core::decode<board::Ticket>(reply);
  }
  while (!tickets.empty()) {
    const auto waited = std::chrono::duration_cast<milliseconds>(std::chrono::steady_clock::now() - start);
    std::erase_if(tickets, [&](const auto& entry) { return is_settled(entry.first, entry.second, waited); });
  }
}

void drain_node(NodeId node) {
  // A table may be created at the node, by a transaction that began before it was leaving, while it is drained.
  constexpr int kAttempts = 5;
  std::vector<NodeId> others = all_nodes();
  std::erase(others, node);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (attempt > 0) settle();
    const auto replies = kNamesNode.call_each(others, core::encode(node), Stay::kNo);
    if (std::ranges::none_of(replies, core::decode<bool>)) return;
  }
  throw Error{ERRCODE_OBJECT_IN_USE, fmt::format("node \"{}\" still holds tables", node_entry(node).name)}.hint(
      "Its rows need another node that is a server or a peer, and transactions that use them must end.");
}

}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_settle) {
  if (spindle::pg::is_scalable_database()) spindle::pg::settle();
  PG_RETURN_VOID();
}
