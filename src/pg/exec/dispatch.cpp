#include "pg/exec/dispatch.hpp"

#include <map>

#include "pg/catalog/images.hpp"
#include "pg/exec/step_footprint.hpp"
#include "pg/exec/unique_values.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/unreachable.hpp"

namespace spindle::pg {
namespace {

void add_nodes(std::vector<NodeId>& nodes, std::span<const NodeId> more) {
  nodes.insert(nodes.end(), more.begin(), more.end());
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
}

struct Route {
  std::vector<LayoutPtr> layouts;
  std::vector<NodeId> nodes;
  std::vector<NodeId> unclaimed;  // Those among the nodes that only this transaction's own new rows can be at.
};

// For what time to consult value filters, 0 being now, or not to.
using FilterTime = std::optional<Timestamp>;

std::vector<NodeId> nodes_at(FilterTime time, const TableUse& table, const Layout& layout, StepValues values) {
  std::vector<NodeId> nodes = nodes_for(table, layout, values);
  if (!time || !table.unique || nodes.size() <= 1) return nodes;
  const std::vector<NodeId> with_value = nodes_for(*table.unique, layout, values, *time);
  std::erase_if(nodes, [&](NodeId node) { return !std::ranges::binary_search(with_value, node); });
  return nodes;
}

// `earlier` has the layout at the snapshot's time, of each table whose image has proved too new for it.
Route route_of(const Step& step, StepValues values, FilterTime time, const std::map<Oid, LayoutPtr>& earlier = {}) {
  Route route;
  for (const TableUse& table : step.tables) {
    const LayoutPtr image = image_of(table.relid);
    const auto found = earlier.find(table.relid);
    const LayoutPtr& layout = route.layouts.emplace_back(found != earlier.end() ? found->second : image);
    const bool same_key = layout == image || layout->placement().key == image->placement().key;
    add_nodes(route.nodes, same_key ? nodes_at(time, table, *layout, values) : layout->placement().nodes());
    // New rows go by the latest placement, whatever the snapshot.
    if (layout != image) add_nodes(route.unclaimed, nodes_for(table, *image, values));
  }
  std::erase_if(route.unclaimed,
                [&](NodeId node) { return std::ranges::binary_search(route.nodes, node) || !has_written_at(node); });
  if (!route.unclaimed.empty()) add_nodes(route.nodes, route.unclaimed);
  return route;
}

class Dispatcher {
 public:
  explicit Dispatcher(const StepCall& call) : call_(call) {}

  std::optional<Streams> run() {
    for (;; retrying_ = true) {
      for (const auto& refused : std::exchange(streams_, {})) refused->end();
      check_for_interrupts();
      route_ = route_of(call_.step, call_.values, filter_time(), earlier_);
      if (call_.step.needs_one_node && route_.nodes.size() > 1) return std::nullopt;
      if (IsolationIsSerializable()) note_step(call_.step, call_.values, route_.nodes);
      if (earlier_.empty()) call_.snapshot.aim_at(route_.nodes);
      try {
        if (auto streams = attempt(); streams && may_have_missed_value(*streams)) {
          streams_ = std::move(*streams);
        } else if (streams) {
          call_.snapshot.hold();
          return streams;
        }
      } catch (const Error& error) {
        if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE || !rows_have_left()) throw;
      }
    }
  }

 private:
  // A SERIALIZABLE transaction is checked at the nodes that it has read, so it must read where a phantom could arise.
  [[nodiscard]] FilterTime filter_time() const {
    const bool seeks_value =
        std::ranges::any_of(call_.step.tables, [](const TableUse& use) { return use.unique.has_value(); });
    if (!seeks_value || !earlier_.empty() || IsolationIsSerializable()) return std::nullopt;
    return call_.snapshot.reference().time;
  }

  // The value may have passed to another node between the look at the filter and the snapshot. A writer that has
  // found its row cannot start over, and need not.
  [[nodiscard]] bool may_have_missed_value(const Streams& streams) const {
    const FilterTime time = filter_time();
    if (!time || (call_.step.access == Access::kWrite && std::ranges::any_of(streams, &Stream::has_found_rows)))
      return false;
    return !std::ranges::includes(route_.nodes, route_of(call_.step, call_.values, time).nodes);
  }

  [[nodiscard]] AdmissionRequest request_for(NodeId node, bool confirmed) const {
    AdmissionRequest request{{}, call_.step.access, call_.snapshot.reference(), call_.snapshot.crosscheck()};
    const bool claims = !confirmed && std::ranges::count(route_.unclaimed, node) == 0;
    for (size_t i = 0; i < route_.layouts.size(); ++i) {
      const uint64_t stamp = route_.layouts[i]->placement().stamp_of(node);
      request.claims.push_back({call_.step.tables[i].name, claims ? std::optional{stamp} : std::nullopt});
    }
    return request;
  }

  std::optional<Streams> attempt() {
    // No row can match, but count(*) must still say so.
    if (route_.nodes.empty() && call_.step.needs_one_node) {
      route_.nodes = {this_node()};
      return make_streams(true);
    }
    for (const NodeId node : route_.nodes) {
      reach(node, call_.step.tables.front().relid, [&] { call_.snapshot.check_reached(node); });
    }
    // A retry asks first too: under a stream of moves, long work would be thrown away time and again.
    if (route_.nodes.size() > 1 && (retrying_ || call_.step.access != Access::kRead)) {
      if (!all_nodes_agree()) return std::nullopt;
      streams_ = make_streams(true);
      // Writers visit the nodes in turn, so that two of them meet rows in one order, as they would on one server.
      if (call_.step.access != Access::kWrite) start(streams_);
      return std::move(streams_);
    }
    streams_ = make_streams(false);
    start(streams_);
    for (const auto& stream : streams_) {
      if (const auto correction = stream->await_admission()) {
        learn(*correction);
        return std::nullopt;
      }
    }
    return std::move(streams_);
  }

  [[nodiscard]] Streams make_streams(bool confirmed) const {
    Streams streams;
    for (const NodeId node : route_.nodes) {
      streams.push_back(Stream::make(node, call_, request_for(node, confirmed)));
    }
    // Nothing promises an order, but this is the nearest to one server's. Writers keep to one that no move changes.
    if (streams.size() > 1 && call_.step.access == Access::kRead) {
      const auto& segments = route_.layouts.front()->placement().segments;
      std::ranges::stable_sort(streams, {}, [&](const auto& stream) {
        return std::ranges::find(segments, stream->node(), &core::Segment::node);
      });
    }
    return streams;
  }

  // This node last, since it works while it is started.
  static void start(const Streams& streams) {
    const NodeId self = this_node();
    for (const auto& stream : streams) {
      if (stream->node() != self) stream->start();
    }
    for (const auto& stream : streams) stream->start();
  }

  bool all_nodes_agree() {
    const Oid relid = call_.step.tables.front().relid;
    std::vector<std::pair<NodeId, Reply>> replies;
    std::optional<Correction> correction;
    for (const NodeId node : route_.nodes) {
      const AdmissionRequest request = request_for(node, false);
      if (node == this_node()) {
        Admission admission = admit(request, {}, call_.snapshot.own());
        admission.release();
        correction = std::move(admission.correction);
      } else {
        replies.emplace_back(node, reach(node, relid, [&] { return kAdmitStep.send(node, core::encode(request)); }));
      }
    }
    for (const auto& reply : replies) {
      auto other =
          core::decode<std::optional<Correction>>(reach(reply.first, relid, [&] { return reply.second.get(); }));
      if (other && (!correction || other->placement.version > correction->placement.version)) correction = other;
    }
    if (correction) learn(*correction);
    return !correction;
  }

  void learn(const Correction& correction) {
    const TableUse& table = call_.step.tables.at(correction.claim);
    adjust_image(table.relid, correction.placement);
    if (correction.placement.version > route_.layouts[correction.claim]->placement().version) {
      earlier_.erase(table.relid);
      move_wait_.reset();
      return;
    }
    if (core::follows_rows(call_.snapshot.reading(), call_.step.access != Access::kRead)) {
      if (!call_.snapshot.reads_alone()) {  // Its targets were held in place, except at nodes that did not answer.
        throw Error{ERRCODE_T_R_SERIALIZATION_FAILURE, "could not serialize access due to a concurrent move of rows"};
      }
      if (std::exchange(stuck_before_, true)) move_wait_.pause(table.relid);
      call_.snapshot.renew(route_of(call_.step, call_.values, std::nullopt).nodes);
    } else {
      if (earlier_.contains(table.relid)) move_wait_.pause(table.relid);
      earlier_[table.relid] = std::make_shared<Layout>(table.relid, placement_under(call_.snapshot.reference(), table));
    }
  }

  // A node that is down cannot correct an image. The home can, and the rows may long have been elsewhere.
  // Then nothing that the lost node did counts, and its link fails the commit if it had work of ours.
  [[nodiscard]] bool rows_have_left() const {
    return std::ranges::any_of(call_.step.tables, [](const TableUse& table) { return consult_home(table.relid); });
  }

  const StepCall& call_;
  bool retrying_ = false;
  bool stuck_before_ = false;
  std::map<Oid, LayoutPtr> earlier_;
  Route route_;
  Streams streams_;
  MoveWait move_wait_;
};

}  // namespace

std::optional<Streams> dispatch(const StepCall& call) { return Dispatcher{call}.run(); }

std::vector<NodeId> likely_nodes(const Step& step, StepValues values) {
  return route_of(step, values, Timestamp{}).nodes;
}

}  // namespace spindle::pg
