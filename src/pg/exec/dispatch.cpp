#include "pg/exec/dispatch.hpp"

#include "pg/catalog/images.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/unreachable.hpp"

namespace spindle::pg {
namespace {

struct Route {
  std::vector<LayoutPtr> images;
  std::vector<NodeId> nodes;
};

Route route_of(const Step& step, StepValues values) {
  Route route;
  for (const TableUse& table : step.tables) {
    const LayoutPtr& image = route.images.emplace_back(image_of(table.relid));
    const auto nodes = nodes_for(table, *image, values);
    route.nodes.insert(route.nodes.end(), nodes.begin(), nodes.end());
  }
  std::ranges::sort(route.nodes);
  route.nodes.erase(std::unique(route.nodes.begin(), route.nodes.end()), route.nodes.end());
  return route;
}

class Dispatcher {
 public:
  Dispatcher(const StepCall& call, bool sole) : call_(call), sole_(sole) {}

  std::optional<Streams> run() {
    for (;; retrying_ = true) {
      for (const auto& refused : std::exchange(streams_, {})) refused->end();
      check_for_interrupts();
      route_ = route_of(call_.step, call_.values);
      if (call_.step.needs_one_node && route_.nodes.size() > 1) return std::nullopt;
      try {
        if (auto streams = attempt()) return streams;
      } catch (const Error& error) {
        if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE || !rows_have_left()) throw;
      }
    }
  }

 private:
  [[nodiscard]] AdmissionRequest request_for(NodeId node, Reading reading, bool confirmed) const {
    AdmissionRequest request{{}, call_.step.access, call_.snapshot.reference(reading)};
    for (size_t i = 0; i < route_.images.size(); ++i) {
      const uint64_t stamp = route_.images[i]->placement().stamp_of(node);
      request.claims.push_back({call_.step.tables[i].name, confirmed ? std::nullopt : std::optional{stamp}});
    }
    return request;
  }

  [[nodiscard]] Reading first_reading() const {
    if (retrying_) return Reading::kRenewed;
    return sole_ && route_.nodes.size() == 1 ? Reading::kSole : Reading::kShared;
  }

  std::optional<Streams> attempt() {
    // No row can match, but count(*) must still say so.
    if (route_.nodes.empty() && call_.step.needs_one_node) {
      route_.nodes = {this_node()};
      return make_streams(Reading::kShared, true);
    }
    // A retry asks first too: under a stream of moves, long work would be thrown away time and again.
    if (route_.nodes.size() > 1 && (retrying_ || call_.step.access != Access::kRead)) {
      if (!all_nodes_agree()) return std::nullopt;
      streams_ = make_streams(Reading::kShared, true);
      // Writers visit the nodes in turn, so that two of them meet rows in one order, as they would on one server.
      if (call_.step.access != Access::kWrite) start(streams_);
      return std::move(streams_);
    }
    streams_ = make_streams(first_reading(), false);
    start(streams_);
    for (const auto& stream : streams_) {
      if (const auto correction = stream->await_admission()) {
        learn(*correction);
        return std::nullopt;
      }
    }
    return std::move(streams_);
  }

  [[nodiscard]] Streams make_streams(Reading reading, bool confirmed) const {
    Streams streams;
    for (const NodeId node : route_.nodes) {
      streams.push_back(Stream::make(node, call_, request_for(node, reading, confirmed)));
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
      const AdmissionRequest request = request_for(node, first_reading(), false);
      if (node == this_node()) {
        Admission admission = admit(request, call_.snapshot.own());
        UnregisterSnapshot(admission.snapshot);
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
    const Oid relid = call_.step.tables.at(correction.claim).relid;
    adjust_image(relid, correction.placement);
    if (image_of(relid)->placement().version > route_.images[correction.claim]->placement().version) {
      move_wait_.reset();
    } else if (retrying_) {
      move_wait_.pause(relid);
    }
  }

  // A node that is down cannot correct an image. The home can, and the rows may long have been elsewhere.
  // Then nothing that the lost node did counts, and its link fails the commit if it had work of ours.
  [[nodiscard]] bool rows_have_left() const {
    return std::ranges::any_of(call_.step.tables, [](const TableUse& table) { return consult_home(table.relid); });
  }

  const StepCall& call_;
  bool sole_;
  bool retrying_ = false;
  Route route_;
  Streams streams_;
  MoveWait move_wait_;
};

}  // namespace

std::optional<Streams> dispatch(const StepCall& call, bool sole) { return Dispatcher{call, sole}.run(); }

std::vector<NodeId> likely_nodes(const Step& step, StepValues values) { return route_of(step, values).nodes; }

}  // namespace spindle::pg
