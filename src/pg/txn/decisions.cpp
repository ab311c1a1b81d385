#include "pg/txn/decisions.hpp"

#include <array>
#include <random>

#include "pg/base/handles.hpp"
#include "pg/base/shared_memory.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "access/heapam.h"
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

void tell_outcome(core::Reader& request, core::Writer& reply) {
  const auto id = request.get<core::GlobalId>();
  const bool running =
      id.boot == boot->id && call([&] { return TransactionIdIsInProgress(static_cast<TransactionId>(id.xid)); });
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
    std::array<bool, 4> nulls{};
    PushActiveSnapshot(GetTransactionSnapshot());
    simple_heap_insert(table.get(), heap_form_tuple(RelationGetDescr(table.get()), values.data(), nulls.data()));
    PopActiveSnapshot();
    ForceSyncCommit();  // Participants will act on it, whatever synchronous_commit says.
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
