#include "pg/serializable/validation.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/service.hpp"
#include "pg/serializable/changes.hpp"
#include "pg/txn/snapshots.hpp"
#include "pg/txn/statements.hpp"

extern "C" {
#include "storage/proc.h"
}

namespace spindle::pg {
namespace {

// Whoever holds a commit lock for longer is prepared, and may stay so.
constexpr int kLongestWaitMs = 5000;

Error not_serializable(const std::string& reason) {
  return Error{ERRCODE_T_R_SERIALIZATION_FAILURE,
               "could not serialize access due to read/write dependencies among transactions"}
      .detail(reason)
      .hint("Run the transaction again.");
}

// Keeps the table's rows from leaving this node, and tells whether they are those that it had at the snapshot's time.
// Without a key, a new row may be put at any node.
bool hold_rows(Oid relid, const SnapshotRef& reference) {
  if (storage_of(relid) != Storage::kSpread) return true;
  lock_placement(relid, ShareLock);
  const LayoutPtr present = recorded_layout(relid);
  const LayoutPtr earlier = layout_under(reference, relid);
  const NodeId self = this_node();
  return present->placement().keyed() && present->placement().stamp_of(self) == earlier->placement().stamp_of(self);
}

const Service kHoldRows{"serializable.hold_rows", [](core::Reader& request, core::Writer& reply) {
                          const Oid relid = request.get<RelationName>().resolve(AccessShareLock);
                          reply.put(hold_rows(relid, request.get<SnapshotRef>()));
                        }};

void lock_for_commit(Oid relid, core::Use use) {
  constexpr uint16 kCommitsOfTable = 0xFFF0;  // A column number that no column has.
  const LOCKMODE mode = !use.writes ? ShareLock : use.reads ? ShareRowExclusiveLock : RowExclusiveLock;
  const Scoped patience{LockTimeout, kLongestWaitMs};
  try {
    call([=] { LockDatabaseObject(RelationRelationId, relid, kCommitsOfTable, mode); });
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_LOCK_NOT_AVAILABLE) throw;
    throw not_serializable("It waited too long for another transaction that is committing, prepared or in doubt.");
  }
}

struct TableCheck {
  RelationName table;
  core::Use use;
  std::vector<core::Box> boxes;

  static auto fields(auto& self) { return std::tie(self.table, self.use, self.boxes); }
};

core::Balance changes_since(const SnapshotRef& reference, Oid relid, std::span<const core::Box> boxes) {
  const Reads reads{[=] {
    core::RowSet rows;
    for (const core::Box& box : boxes) rows.unite(core::RowSet::of(box));
    return RowsByTable{{relid, std::move(rows)}};
  }};
  Snapshot before = register_snapshot(reference, reads);
  Snapshot after = register_snapshot({Reading::kSole, reference.command, false, 0, 0, {}}, reads);
  const auto balance =
      has_commits_after(reference.time) ? changes_between(before, after, relid, boxes) : core::Balance{};
  UnregisterSnapshot(after);
  UnregisterSnapshot(before);
  return balance;
}

void check_tables(core::Reader& request, core::Writer& reply) {
  const auto reference = request.get<SnapshotRef>();
  const auto checks = request.get<std::vector<TableCheck>>();
  call(GetTopTransactionId);  // So that this node prepares, though it may have written nothing.
  std::vector<Oid> tables;
  std::map<Oid, core::Use> in_lock_order;
  for (const TableCheck& check : checks) {
    in_lock_order[tables.emplace_back(check.table.resolve(AccessShareLock))] = check.use;
  }
  for (const auto& [relid, use] : in_lock_order) lock_for_commit(relid, use);
  for (size_t i = 0; i < checks.size(); ++i) {
    reply.put(checks[i].use.reads ? changes_since(reference, tables[i], checks[i].boxes) : core::Balance{});
  }
}
const Service kCheckTables{"serializable.check_tables", check_tables};

// Returns the tables of which some node may have given away rows that were read.
std::set<Oid> hold_rows_read(const core::Footprint& footprint, const SnapshotRef& snapshot) {
  std::vector<std::pair<Oid, Reply>> replies;
  for (const auto& [node, tables] : footprint.visits()) {
    for (const auto& [relid, use] : tables) {
      if (use.reads) replies.emplace_back(relid, kHoldRows.send(node, core::encode(RelationName::of(relid), snapshot)));
    }
  }
  std::set<Oid> moved;
  for (const auto& [relid, reply] : replies) {
    if (!core::decode<bool>(reply.get())) moved.insert(relid);
  }
  return moved;
}

}  // namespace

void validate(core::Footprint footprint) {
  check_snapshot_has_time();
  SnapshotRef snapshot = SnapshotRef::of(call(GetTransactionSnapshot));
  snapshot.command = GetCurrentCommandId(false);
  // No node compares before all hold their rows, or a row could slip from a later node to an earlier one.
  if (const std::set<Oid> moved = hold_rows_read(footprint, snapshot); !moved.empty()) {
    hold_all_nodes();
    for (const Oid relid : moved) footprint.extend(relid, storing_nodes());
    hold_rows_read(footprint, snapshot);
  }
  std::map<Oid, core::Balance> balances;
  for (const auto& [node, tables] : footprint.visits()) {
    std::vector<TableCheck> checks;
    for (const auto& [relid, use] : tables) {
      checks.push_back({RelationName::of(relid), use, {}});
      if (use.reads) checks.back().boxes = footprint.rows_read(relid).boxes();
    }
    const std::string reply = kCheckTables.call(node, core::encode(snapshot, checks));
    core::Reader in{reply};
    for (const auto& [relid, use] : tables) balances[relid].add(in.get<core::Balance>());
  }
  for (const auto& [relid, balance] : balances) {
    if (balance.is_even()) continue;
    throw not_serializable(
        fmt::format("Another transaction has changed what this one read of \"{}\".", RelationName::of(relid).name));
  }
}

}  // namespace spindle::pg
