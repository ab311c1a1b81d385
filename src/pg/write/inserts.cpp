#include "pg/write/inserts.hpp"

#include <list>

#include "pg/catalog/images.hpp"
#include "pg/constraints/checks.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/unreachable.hpp"
#include "pg/rows/remote_tid.hpp"
#include "pg/rows/row_codec.hpp"
#include "pg/write/rechecks.hpp"
#include "pg/write/remote_rows.hpp"
#include "pg/write/row_services.hpp"
#include "pg/write/tickets.hpp"

namespace spindle::pg {
namespace {

// Bounds on memory: a batch is at most a block and one row.
constexpr size_t kMostBatchesFilling = 64;
constexpr size_t kMostBatchesUnderWay = 8;

struct Destination {
  Oid relid;
  NodeId node;
  uint64_t stamp;
  CommandId command;
  int level;

  bool operator==(const Destination&) const = default;
};

Destination destination_of(Oid relid, TupleTableSlot* row, CommandId command, int level) {
  const LayoutPtr image = image_of(relid);
  const core::Placement& placement = image->placement();
  const NodeId node =
      placement.segments[placement.keyed() ? image->segment_of(row) : placement.segments.size() - 1].node;
  return {relid, node, placement.stamp_of(node), command, level};
}

// Empty if the node is down and the rows turn out not to belong there any more.
std::optional<Reply> send_rows(const Destination& to, std::string_view rows,
                               const std::optional<std::vector<std::string>>& arbiters) {
  const std::string request =
      core::encode(InsertRequest{RelationName::of(to.relid), to.stamp, to.command, arbiters, rows});
  if (to.node == this_node()) return kInsertRows.send(to.node, request);
  try {
    return reach(to.node, to.relid, [&] { return kInsertRows.send_for_level(to.node, request, to.level); });
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE || !consult_home(to.relid)) throw;
    return std::nullopt;
  }
}

// Empty if the rows must be routed again, for which the image is then ready.
std::optional<InsertOutcome> await_outcome(const Destination& to, const std::optional<Reply>& reply, MoveWait& wait) {
  if (!reply) return std::nullopt;
  auto outcome = core::decode<InsertOutcome>(reach(to.node, to.relid, [&] { return reply->get(); }));
  if (!outcome.correction) return outcome;
  adjust_image(to.relid, *outcome.correction);
  if (image_of(to.relid)->placement().stamp_of(to.node) == to.stamp) wait.pause(to.relid);
  return std::nullopt;
}

struct Batch {
  Destination to;
  RowCodec codec;
  core::Writer rows = {};
  std::vector<ItemPointerData> tids = {};
  std::optional<Reply> reply = {};
};

std::list<Batch> filling;
std::list<Batch> under_way;

std::list<Batch>::iterator add_row(Relation table, TupleTableSlot* row, CommandId command, int level) {
  const Destination to = destination_of(RelationGetRelid(table), row, command, level);
  auto batch = std::ranges::find(filling, to, &Batch::to);
  if (batch == filling.end()) batch = filling.insert(batch, {to, RowCodec{RelationGetDescr(table)}});
  batch->codec.write(row, batch->rows);
  batch->tids.push_back(row->tts_tid);
  return batch;
}

void send(std::list<Batch>::iterator batch) {
  batch->reply = send_rows(batch->to, batch->rows.bytes(), std::nullopt);
  under_way.splice(under_way.end(), filling, batch);
}

void route_again(const Batch& refused) {
  const OpenRelation table{refused.to.relid, NoLock};
  TupleTableSlot* row = call([&] { return MakeSingleTupleTableSlot(RelationGetDescr(table.get()), &TTSOpsVirtual); });
  const OwnedContext scratch;
  const Scoped in{CurrentMemoryContext, scratch.get()};
  for (core::Reader rows{refused.rows.bytes()}; const ItemPointerData& tid : refused.tids) {
    refused.codec.read(rows, row);
    row->tts_tid = tid;
    add_row(table.get(), row, refused.to.command, refused.to.level);
  }
  ExecDropSingleTupleTableSlot(row);
}

// A batch leaves the list only once it is dealt with: the error may be caught, and must then come again.
void await_oldest(MoveWait& wait) {
  const Batch& oldest = under_way.front();
  const auto outcome = await_outcome(oldest.to, oldest.reply, wait);
  if (!outcome) route_again(oldest);
  for (size_t i = 0; outcome && i < oldest.tids.size(); ++i) {
    if (!is_ticket(oldest.tids[i])) continue;
    fill_ticket(oldest.tids[i], RowPlace::of(oldest.to.node, outcome->places.at(i).get()).tid_here());
  }
  under_way.pop_front();
}

void send_all() {
  const int level = GetCurrentTransactionNestLevel();
  for (auto batch = filling.begin(); batch != filling.end();) {
    // What is stored here from within a deeper savepoint would be lost with it. Its own statement will send it.
    const bool must_wait = batch->to.level < level && batch->to.node == this_node();
    const auto next = std::next(batch);
    if (!must_wait) send(batch);
    batch = next;
  }
}

void store_queued_rows() {
  if (filling.empty() && under_way.empty()) return;
  MoveWait wait;
  for (send_all(); !under_way.empty(); send_all()) {
    while (!under_way.empty()) await_oldest(wait);
  }
}

}  // namespace

void queue_insert(Relation table, TupleTableSlot* row, CommandId command) {
  static MemoryContext scratch =
      call([] { return AllocSetContextCreateInternal(TopMemoryContext, "spindle insert", ALLOCSET_DEFAULT_SIZES); });
  MemoryContextReset(scratch);
  const auto batch = [&] {
    const Scoped in{CurrentMemoryContext, scratch};
    return add_row(table, row, command, GetCurrentTransactionNestLevel());
  }();
  if (filling.size() > kMostBatchesFilling) {
    send_all();
  } else if (batch->rows.size() >= kBlockBytes) {
    send(batch);
  }
  for (MoveWait wait; under_way.size() > kMostBatchesUnderWay;) await_oldest(wait);
}

void flush_inserts() {
  store_queued_rows();
  check_noted_entries();
  queue_rechecks(Triggers::kStillToFire);
}

void flush_last_inserts() {
  store_queued_rows();
  check_noted_entries();
  queue_rechecks(Triggers::kFired);
}

void discard_inserts(int level) {
  discard_noted_entries(level);
  discard_deferrable_entries(level);
  for (auto* batches : {&filling, &under_way}) {
    batches->remove_if([=](const Batch& batch) { return batch.to.level >= level; });
  }
}

std::optional<SentRow> send_insert(Relation table, TupleTableSlot* row, CommandId command,
                                   const std::optional<std::vector<std::string>>& arbiters) {
  const Oid relid = RelationGetRelid(table);
  for (MoveWait wait; !belongs_here(relid, row);) {
    store_queued_rows();
    const Destination to = destination_of(relid, row, command, GetCurrentTransactionNestLevel());
    if (to.node == this_node()) {
      wait.pause(relid);
      continue;
    }
    core::Writer values;
    remote_row::write_row(table, row, values);
    if (const auto outcome = await_outcome(to, send_rows(to, values.bytes(), arbiters), wait)) {
      return SentRow{outcome->conflict, remote_tid(to.node, outcome->places.at(0).get()), outcome->xmin};
    }
  }
  return std::nullopt;
}

}  // namespace spindle::pg
