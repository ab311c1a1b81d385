#include "pg/sequences/homes.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"
#include "pg/remote/service.hpp"
#include "pg/sequences/entries.hpp"
#include "pg/sequences/page.hpp"

extern "C" {
#include "catalog/pg_namespace.h"
#include "commands/sequence.h"
#include "utils/inval.h"
}

namespace spindle::pg {
namespace {

// Keeps out draws and ALTER SEQUENCE.
constexpr LOCKMODE kHomeLock = ExclusiveLock;

struct Assignment {
  RelationName sequence;
  NodeId home{};
  std::optional<core::Position> position;  // For a home that takes over from another.

  static auto fields(auto& self) { return std::tie(self.sequence, self.home, self.position); }
};

// Writes to a sequence outlast an abort, unless they go to a file that the abort removes.
void give_new_file(Oid sequence) {
  call([=] { ResetSequence(sequence); });
}

// A plan does not depend on the sequence behind an identity column, but it depends on all schemas.
void invalidate_all_plans() {
  call([] { CacheInvalidateCatalog(NamespaceRelationId); });
}

void assign_home(core::Reader& request, core::Writer& /*reply*/) {
  const auto assignment = request.get<Assignment>();
  const Oid sequence = assignment.sequence.resolve(kHomeLock);
  if (assignment.home != this_node() && !has_home_elsewhere(sequence)) {
    give_new_file(sequence);
    exhaust_copy(sequence);
  }
  if (assignment.position && assignment.home == this_node()) {
    give_new_file(sequence);
    write_position(sequence, *assignment.position);
  }
  if (home_of(sequence) == this_node()) invalidate_all_plans();
  record_home(sequence, assignment.home);
}

void lock_copy(core::Reader& request, core::Writer& reply) {
  reply.put(read_position(request.get<RelationName>().resolve(kHomeLock)));
}

const Service kAssignHome{"sequences.assign_home", assign_home};
const Service kLockCopy{"sequences.lock_copy", lock_copy};

// Locks every node's copy, in the order of nodes.
std::map<NodeId, core::Position> lock_copies(const RelationName& sequence) {
  std::map<NodeId, core::Position> positions;
  for (const NodeId node : all_nodes()) {
    positions[node] = core::decode<core::Position>(kLockCopy.call(node, core::encode(sequence)));
  }
  return positions;
}

NodeId successor_of(NodeId leaving) {
  auto nodes = node_entries();
  std::erase_if(nodes, [=](const NodeEntry& node) { return node.leaving || node.id == leaving; });
  if (nodes.empty()) throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "no node remains to keep the sequences"};
  return std::ranges::min(nodes, {}, [](const NodeEntry& node) { return node.role == NodeRole::kClient; }).id;
}

}  // namespace

void register_sequence(Oid sequence) {
  const auto name = RelationName::of(sequence);
  std::vector<NodeId> drawn_from;
  for (const auto& [node, position] : lock_copies(name)) {
    if (position.is_called) drawn_from.push_back(node);
  }
  if (drawn_from.size() > 1) throw unsupported("filling a new column from a sequence");
  const NodeId home = drawn_from.empty() ? this_node() : drawn_from.front();
  kAssignHome.call_each(all_nodes(), core::encode(Assignment{name, home}));
}

void adopt_sequences() {
  const TextRows sequences = run_sql_as_site(
      "SELECT oid FROM pg_class WHERE relkind = 'S' AND relpersistence <> 't' AND relnamespace <> 'sd'::regnamespace "
      "AND oid NOT IN (SELECT relid FROM sd.sequence_entry)");
  for (const TextRow& row : sequences) record_home(static_cast<Oid>(std::stoul(row[0].value())), this_node());
}

void copy_sequence_homes(NodeId joining) {
  for (const auto& [sequence, home] : sequence_homes()) {
    kAssignHome.call(joining, core::encode(Assignment{RelationName::of(sequence), home}));
  }
}

void move_sequence_home(Oid sequence, NodeId home) {
  if (home_of(sequence).value_or(home) == home) return;
  const auto name = RelationName::of(sequence);
  const auto positions = lock_copies(name);
  const NodeId old_home = home_of(sequence).value();  // It may have moved while we waited for the locks.
  kAssignHome.call_each(all_nodes(), core::encode(Assignment{name, home, positions.at(old_home)}));
}

void move_sequence_homes_off(NodeId leaving) {
  for (const auto& [sequence, home] : sequence_homes()) {
    if (home == leaving) move_sequence_home(sequence, successor_of(leaving));
  }
}

}  // namespace spindle::pg
