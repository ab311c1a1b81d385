// The functions behind sd.tables, sd.segments, sd.moves and sd.images. Each describes one table, so that a filter
// on the view's table_name spares the others.
#include <set>

#include "pg/base/names.hpp"
#include "pg/catalog/images.hpp"
#include "pg/catalog/key_privileges.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/growth/census.hpp"
#include "pg/growth/keys.hpp"
#include "pg/growth/move_log.hpp"
#include "pg/remote/placements.hpp"

namespace spindle::pg {
namespace {

using Text = std::optional<std::string>;

const Service kListMoves{"growth.list_moves", [](core::Reader& request, core::Writer& reply) {
                           reply.put(logged_moves(request.get<core::TableId>()));
                         }};

// Each node is found to be down only once per statement: that can take seconds.
std::set<NodeId>& nodes_down() {
  static std::set<NodeId> nodes;
  static TimestampTz statement = 0;
  if (std::exchange(statement, GetCurrentStatementStartTimestamp()) != GetCurrentStatementStartTimestamp())
    nodes.clear();
  return nodes;
}

// Runs `body` in a subtransaction that is rolled back, so that it leaves neither locks nor failures behind.
void without_trace(const std::function<void()>& body) {
  const Scoped memory{CurrentMemoryContext, CurrentMemoryContext};
  const Scoped owner{CurrentResourceOwner, CurrentResourceOwner};
  call([] { BeginInternalSubTransaction(nullptr); });
  try {
    body();
  } catch (...) {
    call(RollbackAndReleaseCurrentSubTransaction);
    throw;
  }
  call(RollbackAndReleaseCurrentSubTransaction);
}

// Returns false if the node that `body` was asking, as `asked` says, is down.
bool unless_down(const NodeId& asked, const std::function<void()>& body) {
  try {
    without_trace(body);
    return true;
  } catch (const Error& error) {
    if (ERRCODE_TO_CATEGORY(error.sqlstate()) != ERRCODE_CONNECTION_EXCEPTION) throw;
    nodes_down().insert(asked);
    return false;
  }
}

bool ask_if_up(NodeId node, const std::function<void()>& question) {
  return !nodes_down().contains(node) && unless_down(node, question);
}

// The home's, or failing that this site's image.
core::Placement best_placement(Oid relid) {
  core::Placement placement = image_of(relid)->placement();
  ask_if_up(placement.home, [&] { placement = latest_placement(relid); });
  return placement;
}

Text bound_text(const core::Key& bound, bool visible) {
  return visible && !bound.empty() ? Text{core::to_string(bound)} : std::nullopt;
}

// Null for a node that has been dropped.
Text name_of(NodeId id) {
  const auto nodes = node_entries();
  const auto node = std::ranges::find(nodes, id, &NodeEntry::id);
  return node != nodes.end() ? Text{node->name} : std::nullopt;
}

// Node, lower and upper.
TextRows segment_rows(Oid relid, const core::Placement& placement) {
  const bool visible = may_see_bounds(relid, placement);
  TextRows rows;
  for (size_t i = 0; const core::Segment& segment : placement.segments) {
    rows.push_back({name_of(segment.node), bound_text(segment.lower, visible),
                    bound_text(core::upper_bound_of(placement, i++), visible)});
  }
  return rows;
}

// Fills in the rows of the segments at the nodes that are up. Returns whether all of those agree with the placement.
bool count_segments(Oid relid, const core::Placement& placement, std::vector<Text>& counts) {
  std::vector<NodeId> nodes = placement.nodes();
  std::erase_if(nodes, [](NodeId node) { return nodes_down().contains(node); });
  std::ranges::stable_partition(nodes, [](NodeId node) { return node != this_node(); });  // It counts in place.
  counts.assign(placement.segments.size(), std::nullopt);
  bool agreed = true;
  NodeId asked{};
  const bool all_up = unless_down(asked, [&] {
    std::vector<Reply> replies;
    replies.reserve(nodes.size());
    for (const NodeId node : nodes) replies.push_back(request_census(asked = node, relid, placement));
    for (size_t i = 0; i < nodes.size(); ++i) {
      asked = nodes[i];
      const auto census = core::decode<std::optional<Census>>(replies[i].get());
      agreed = agreed && census;
      for (size_t segment = 0; census && segment < counts.size(); ++segment) {
        if (placement.segments[segment].node == asked) counts[segment] = std::to_string(census->sizes.at(segment).rows);
      }
    }
  });
  return all_up ? agreed : count_segments(relid, placement, counts);
}

TextRows describe_segments(Oid relid) {
  // A node disagrees when rows moved between reading the placement and counting. One that goes on doing so has a
  // move in doubt, and its rows are left unknown.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{3};
  core::Placement placement = best_placement(relid);
  std::vector<Text> counts;
  while (!count_segments(relid, placement, counts) && !nodes_down().contains(placement.home) &&
         std::chrono::steady_clock::now() < deadline) {
    const uint64_t disputed = std::exchange(placement, best_placement(relid)).version;
    if (placement.version == disputed) pg_usleep(2000);
    check_for_interrupts();
  }
  TextRows rows = segment_rows(relid, placement);
  for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(counts[i]);
  return rows;
}

std::string array_literal(const std::vector<std::string>& elements) {
  std::string literal;
  for (const std::string& element : elements) {
    literal += literal.empty() ? "\"" : ",\"";
    for (const char c : element) literal += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    literal += '"';
  }
  return "{" + literal + "}";
}

TextRows describe_table(Oid relid) {
  const core::Placement placement = best_placement(relid);
  return {{name_of(placement.home), array_literal(placement.key), std::to_string(placement.capacity),
           std::to_string(placement.segments.size()), why_unsplittable(relid, placement.key)}};
}

TextRows describe_moves(Oid relid) {
  const core::Placement placement = recorded_layout(relid)->placement();
  std::vector<LoggedMove> moves;
  ask_if_up(placement.home, [&] {
    moves = core::decode<decltype(moves)>(kListMoves.call(placement.home, core::encode(placement.table), Stay::kNo));
  });
  // Older moves may have been by another key, so rights on the present one's columns are not enough.
  const bool visible = may_see_bounds(relid, {});
  TextRows rows;
  for (const LoggedMove& logged : moves) {
    const core::Move& move = logged.move;
    rows.push_back({std::string{core::to_string(move.reason)}, name_of(move.source), name_of(move.destination),
                    bound_text(move.lower, visible), bound_text(move.upper, visible), std::to_string(logged.moved),
                    logged.started, logged.finished});
  }
  return rows;
}

TextRows describe_image(Oid relid) {
  if (!has_image(relid)) return {};
  const LayoutPtr image = image_of(relid);
  TextRows rows = segment_rows(relid, image->placement());
  for (TextRow& row : rows) row.emplace_back(std::to_string(image->placement().version));
  return rows;
}

// No rows for a table that is not scalable, or has been dropped since it was listed.
Datum describe(FunctionCallInfo fcinfo, TextRows (*description)(Oid)) {
  const Oid relid = PG_GETARG_OID(0);
  TextRows rows;
  without_trace([&] {
    if (storage_of(relid) == Storage::kOrdinary) return;
    call([=] { LockRelationOid(relid, AccessShareLock); });
    if (storage_of(relid) != Storage::kOrdinary) rows = description(relid);
  });
  return return_rows(fcinfo, rows);
}

}  // namespace
}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_scalable_tables) {
  using namespace spindle::pg;
  TextRows rows;
  if (is_scalable_database()) {
    for (const Oid relid : scalable_tables()) rows.push_back({std::to_string(relid)});
  }
  return return_rows(fcinfo, rows);
}

SPINDLE_SQL_FUNCTION(sd_describe_table) { return spindle::pg::describe(fcinfo, spindle::pg::describe_table); }
SPINDLE_SQL_FUNCTION(sd_describe_segments) { return spindle::pg::describe(fcinfo, spindle::pg::describe_segments); }
SPINDLE_SQL_FUNCTION(sd_describe_moves) { return spindle::pg::describe(fcinfo, spindle::pg::describe_moves); }
SPINDLE_SQL_FUNCTION(sd_describe_image) { return spindle::pg::describe(fcinfo, spindle::pg::describe_image); }
