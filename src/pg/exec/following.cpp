#include "pg/exec/following.hpp"

#include <array>

#include "pg/catalog/tables.hpp"
#include "pg/remote/unreachable.hpp"

namespace spindle::pg {
namespace {

// RelationName, Stray -> Followed, optional<Forward>.
const Service kFollowRow{
    "row.follow", [](core::Reader& request, core::Writer& reply) {
      const OpenRelation table{request.get<RelationName>().resolve(RowShareLock), NoLock};
      const auto [forward, lock] = request.get<Stray>();
      lock_placement(RelationGetRelid(table.get()), ShareLock);
      await_arrival(table.get(), forward);
      TupleTableSlot* row = call([&] { return table_slot_create(table.get(), nullptr); });
      ItemPointerData tid = forward.place.tid();
      TM_FailureData failure{};
      const LockResult locked = lock_stored_row(table.get(), &tid, row, lock, &failure);
      ExecDropSingleTupleTableSlot(row);
      reply.put(Followed{locked.result, RowPlace::of(this_node(), tid), failure.cmax}, locked.forward);
    }};

// Both live as long as the current memory context.
const Step& for_one_row(const Step& step) {
  auto statement = core::decode<StepStatement>(step.statement);
  statement.parameter_types.emplace_back("pg_catalog.tid");
  statement.for_one_row = true;
  Step& narrowed = *make_in<Step>(CurrentMemoryContext, step);
  narrowed.statement = core::encode(statement);
  narrowed.parameter_types.push_back(TIDOID);
  return narrowed;
}

StepValues with_ctid(StepValues values, size_t count, const ItemPointerData& tid) {
  return call([&] {
    auto* more = static_cast<Datum*>(palloc((count + 1) * sizeof(Datum)));
    auto* nulls = static_cast<bool*>(palloc0((count + 1) * sizeof(bool)));
    std::copy_n(values.values, count, more);
    std::copy_n(values.nulls, count, nulls);
    more[count] = PointerGetDatum(std::memcpy(palloc(sizeof tid), &tid, sizeof tid));
    return StepValues{more, nulls};
  });
}

}  // namespace

Followed follow(Oid relid, const Stray& stray) {
  for (Forward next = stray.forward;;) {
    const std::string reply = reach(next.place.node, relid, [&] {
      return kFollowRow.call(next.place.node, core::encode(RelationName::of(relid), Stray{next, stray.lock}));
    });
    core::Reader answer{reply};
    const auto followed = answer.get<Followed>();
    const auto further = answer.get<std::optional<Forward>>();
    if (!further) return followed;
    next = *further;
  }
}

Streams catch_up(const StepCall& call, const Stray& stray) {
  const TableUse& table = call.step.tables.front();
  const Followed row = follow(table.relid, stray);
  Streams streams;
  if (row.result != TM_Ok) return streams;
  call.snapshot.renew(std::array{row.place.node});
  const StepValues values = with_ctid(call.values, call.step.parameter_types.size(), row.place.tid());
  streams.push_back(Stream::make(row.place.node, {for_one_row(call.step), values, call.snapshot},
                                 {{{table.name, std::nullopt}}, Access::kWrite, call.snapshot.reference()}));
  return streams;
}

}  // namespace spindle::pg
