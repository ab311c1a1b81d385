#include "pg/txn/decisions.hpp"

#include <array>
#include <random>

#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"
#include "pg/base/shared_memory.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "access/generic_xlog.h"
#include "access/heapam.h"
#include "access/twophase.h"
#include "storage/bufmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/array.h"
}

namespace spindle::pg {
namespace {

struct Boot {
  uint64_t id = [] {
    std::random_device random;
    return std::uniform_int_distribution<uint64_t>{}(random);
  }();
};
Shared<Boot> boot{"spindle boot"};

enum DecisionColumn : uint8_t { kGid, kXid, kParticipants, kCommitTime, kColumnCount };

// Only a transaction that its client has prepared outlives a restart.
bool is_running(const core::GlobalId& id) {
  const auto xid = static_cast<TransactionId>(id.xid);
  if (id.boot == boot->id) return call([=] { return TransactionIdIsInProgress(xid); });
  const bool prepared = std::ranges::any_of(std::span{PreparedXactProcs, static_cast<size_t>(max_prepared_xacts)},
                                            [=](const PGPROC& process) { return process.xid == xid; });
  return prepared && call([=] { return TransactionIdIsInProgress(xid); });
}

void tell_outcome(core::Reader& request, core::Writer& reply) {
  const auto id = request.get<core::GlobalId>();
  const bool running = is_running(id);
  const auto decisions = run_sql_as_site("SELECT commit_time FROM sd.decision WHERE gid = $1", {id.to_string()});
  std::optional<core::Timestamp> decision;
  if (!decisions.empty()) decision = std::stoll(decisions[0][0].value());
  reply.put(core::Verdict::of(running, decision));
}
const Service kOutcome{"commit.outcome", tell_outcome};

void list_prepared(core::Reader& request, core::Writer& reply) {
  std::vector<std::string> gids;
  for (const TextRow& row :
       run_sql_as_site("SELECT gid FROM pg_prepared_xacts WHERE database = current_database() "
                       "AND abs(extract(epoch FROM clock_timestamp() - prepared)) * 1000 >= $1::int",
                       {std::to_string(request.get<int64_t>())})) {
    gids.push_back(row[0].value());
  }
  reply.put(gids);
}
const Service kPrepared{"commit.prepared", list_prepared};

}  // namespace

uint64_t boot_id() { return boot->id; }

core::GlobalId current_global_id() {
  return {this_node(), boot->id, call([] { return U64FromFullTransactionId(GetTopFullTransactionId()); })};
}

void record_decision(const core::GlobalId& id, std::span<const NodeId> participants, core::Timestamp time) {
  std::vector<Datum> nodes;
  for (const NodeId node : participants) nodes.push_back(UInt32GetDatum(static_cast<uint32_t>(node)));
  const std::string gid = id.to_string();
  const OpenRelation table{dictionary_relation("decision"), RowExclusiveLock};
  call([&] {
    std::array values{CStringGetTextDatum(gid.c_str()), UInt64GetDatum(id.xid),
                      PointerGetDatum(construct_array(nodes.data(), static_cast<int>(nodes.size()), INT4OID,
                                                      sizeof(int32), true, TYPALIGN_INT)),
                      Int64GetDatum(time)};
    std::array<bool, kColumnCount> nulls{};
    PushActiveSnapshot(GetTransactionSnapshot());
    simple_heap_insert(table.get(), heap_form_tuple(RelationGetDescr(table.get()), values.data(), nulls.data()));
    PopActiveSnapshot();
    ForceSyncCommit();  // Participants will act on it, whatever synchronous_commit says.
  });
}

std::optional<PendingDecision> PendingDecision::of(TransactionId prepared) {
  const OpenRelation table{dictionary_relation("decision"), RowExclusiveLock};
  std::array<Datum, kColumnCount> values{};
  std::array<bool, kColumnCount> nulls{};
  const HeapTupleData* row = call([&] {
    SnapshotData uncommitted_too{};
    InitDirtySnapshot(uncommitted_too);
    SysScanDesc scan = systable_beginscan(table.get(), InvalidOid, false, &uncommitted_too, 0, nullptr);
    HeapTuple found = systable_getnext(scan);
    while (found != nullptr && HeapTupleHeaderGetXmin(found->t_data) != prepared) found = systable_getnext(scan);
    found = heap_copytuple(found);
    systable_endscan(scan);
    if (found != nullptr) heap_deform_tuple(found, RelationGetDescr(table.get()), values.data(), nulls.data());
    return found;
  });
  if (row == nullptr) return std::nullopt;
  PendingDecision decision{text_of(values[kGid]), all_nodes(), row->t_self};
  const ArrayType* nodes = call([&] { return DatumGetArrayTypeP(values[kParticipants]); });
  const std::span written{reinterpret_cast<const NodeId*>(ARR_DATA_PTR(nodes)),
                          static_cast<size_t>(ARR_DIMS(nodes)[0])};
  std::erase_if(decision.participants, [&](NodeId node) { return std::ranges::count(written, node) == 0; });
  return decision;
}

// In place, as nobody can update a prepared transaction's row. The time is the row's last bytes.
void PendingDecision::set_time(core::Timestamp time) const {
  const OpenRelation table{dictionary_relation("decision"), RowExclusiveLock};
  call([&] {
    const Buffer buffer = ReadBuffer(table.get(), ItemPointerGetBlockNumber(&row));
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    GenericXLogState* change = GenericXLogStart(table.get());
    Page page = GenericXLogRegisterBuffer(change, buffer, 0);
    ItemId item = PageGetItemId(page, ItemPointerGetOffsetNumber(&row));
    std::memcpy(page + ItemIdGetOffset(item) + ItemIdGetLength(item) - sizeof time, &time, sizeof time);
    GenericXLogFinish(change);
    UnlockReleaseBuffer(buffer);
  });
}

core::Verdict verdict_on(const core::GlobalId& id) {
  return core::decode<core::Verdict>(kOutcome.call(id.origin, core::encode(id), Stay::kNo));
}

std::vector<std::string> prepared_at(NodeId node, std::chrono::milliseconds age) {
  return core::decode<std::vector<std::string>>(kPrepared.call(node, core::encode<int64_t>(age.count()), Stay::kNo));
}

void forget_finished_decisions() {
  // Whatever this snapshot sees was prepared everywhere before we ask.
  const TextRows participants =
      run_sql_as_site("SELECT DISTINCT unnest(participants), pg_current_snapshot()::text FROM sd.decision");
  if (participants.empty()) return;
  const auto members = all_nodes();
  std::vector<uint32_t> silent;
  std::vector<std::string> still_prepared;
  for (const TextRow& row : participants) {
    const auto node = static_cast<uint32_t>(std::stoul(row[0].value()));
    if (std::ranges::count(members, NodeId{node}) == 0) continue;
    try {
      for (const std::string& gid : prepared_at(NodeId{node}, {})) {
        if (core::GlobalId::parse(gid)) still_prepared.push_back(gid);
      }
    } catch (const Error& error) {
      if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
      silent.push_back(node);
    }
  }
  run_sql_as_site(
      "DELETE FROM sd.decision WHERE pg_visible_in_snapshot(xid, $1::pg_snapshot) "
      "AND NOT participants && $2::int[] AND gid <> ALL ($3::text[])",
      {participants[0][1], fmt::format("{{{}}}", fmt::join(silent, ",")),
       fmt::format("{{{}}}", fmt::join(still_prepared, ","))});
}

}  // namespace spindle::pg
