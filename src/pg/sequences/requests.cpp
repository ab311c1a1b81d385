#include "pg/sequences/requests.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"
#include "pg/remote/service.hpp"
#include "pg/sequences/entries.hpp"

namespace spindle::pg {
namespace {

using SequenceHandler = void (*)(Oid sequence, core::Reader& request, core::Writer& reply);

// A request starts with the sequence's name. Its reply starts with the new home, if that has just moved away.
// The lock waits for such a move.
template <LOCKMODE Lock, SequenceHandler Handle>
void at_home(core::Reader& request, core::Writer& reply) {
  const Oid sequence = request.get<RelationName>().resolve(Lock);
  const auto moved_to = has_home_elsewhere(sequence) ? home_of(sequence) : std::nullopt;
  reply.put(moved_to);
  if (!moved_to) Handle(sequence, request, reply);
}

std::string ask_home(const Service& service, Oid sequence, Stay stay, const auto&... arguments) {
  const auto name = RelationName::of(sequence);
  NodeId home = home_of(sequence).value_or(this_node());
  if (is_participant()) {
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED,
                fmt::format("sequence \"{}\" cannot be used on rows that are stored at another node", name.name)}
        .detail(fmt::format("The sequence has its home at node \"{}\".", node_entry(home).name))
        .hint("Fill the column with an UPDATE instead.");
  }
  while (true) {
    const std::string bytes = service.call(home, core::encode(name, arguments...), stay);
    core::Reader reply{bytes};
    const auto moved_to = reply.get<std::optional<NodeId>>();
    if (!moved_to) return std::string{reply.rest()};
    home = *moved_to;
  }
}

void serve_take(Oid sequence, core::Reader& request, core::Writer& reply) {
  reply.put(take_block(sequence, request.get<int64_t>()));
}

void serve_put_back(Oid sequence, core::Reader& request, core::Writer& /*reply*/) {
  put_back(sequence, request.get<ValueBlock>());
}

void serve_read(Oid sequence, core::Reader& /*request*/, core::Writer& reply) { reply.put(read_position(sequence)); }

void serve_set(Oid sequence, core::Reader& request, core::Writer& /*reply*/) {
  const auto value = request.get<int64_t>();
  const auto is_called = request.get<bool>();
  call([=] {
    DirectFunctionCall3(setval3_oid, ObjectIdGetDatum(sequence), Int64GetDatum(value), BoolGetDatum(is_called));
  });
}

const Service kTake{"sequences.take", at_home<RowExclusiveLock, serve_take>};
const Service kPutBack{"sequences.put_back", at_home<RowExclusiveLock, serve_put_back>};
const Service kRead{"sequences.read", at_home<RowShareLock, serve_read>};
const Service kSet{"sequences.set", at_home<RowExclusiveLock, serve_set>};

}  // namespace

// The home keeps its lock, so that ALTER SEQUENCE waits for this transaction as it does on one server.
ValueBlock take_block_at_home(Oid sequence, int64_t wanted) {
  return core::decode<ValueBlock>(ask_home(kTake, sequence, Stay::kYes, wanted));
}

void put_back_at_home(Oid sequence, const ValueBlock& unused) { ask_home(kPutBack, sequence, Stay::kNo, unused); }

core::Position position_at_home(Oid sequence) {
  return core::decode<core::Position>(ask_home(kRead, sequence, Stay::kNo));
}

void setval_at_home(Oid sequence, int64_t value, bool is_called) {
  ask_home(kSet, sequence, Stay::kYes, value, is_called);
}

}  // namespace spindle::pg
