#include "pg/remote/service.hpp"

#include <unordered_map>

#include "pg/base/handles.hpp"
#include "pg/base/settings.hpp"
#include "pg/remote/confinement.hpp"
#include "pg/remote/link.hpp"
#include "pg/remote/participant.hpp"

extern "C" {
#include "access/parallel.h"
#include "common/hashfn.h"
}

namespace spindle::pg {
namespace {

// A function, since services register themselves while other files' globals are being made.
std::unordered_map<uint32_t, Service::Handler>& handlers() {
  static std::unordered_map<uint32_t, Service::Handler> by_id;
  return by_id;
}

const Service kRunSql{"run_sql", [](core::Reader& request, core::Writer& reply) {
                        const auto sql = request.get<std::string>();
                        reply.put(run_sql_as_site(sql, request.get<TextRow>()));
                      }};

Link& link_to(NodeId node) {
  if (is_confined()) throw beyond_confinement(fmt::format("reach node \"{}\"", node_entry(node).name));
  if (is_participant()) {
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "work sent to a node cannot reach other nodes from there"};
  }
  if (IsParallelWorker())
    throw unsupported("a query inside a parallel worker").hint("Mark the function PARALLEL UNSAFE.");
  return Link::to(node);
}

}  // namespace

std::string_view Reply::get() const { return exchange_->result(); }

void Reply::pass_on_notices() const {
  for (const Notice& notice : exchange_->notices) call([&] { notice.text.report(notice.level); });
}

Service::Service(std::string_view name, Handler handler) noexcept
    : id_(hash_bytes(reinterpret_cast<const unsigned char*>(name.data()), static_cast<int>(name.size()))),
      handler_(handler) {
  handlers().emplace(id_, handler);
}

Service::Handler Service::find(uint32_t id) {
  if (const auto found = handlers().find(id); found != handlers().end()) return found->second;
  throw Error{ERRCODE_PROTOCOL_VIOLATION, "a node was asked for a service that it lacks"}.hint(
      "Install the same version of Spindle at every site.");
}

Reply Service::run_in_place(std::string_view request) const {
  const bool needs_snapshot = !ActiveSnapshotSet();
  if (needs_snapshot) pg::call([] { PushActiveSnapshot(GetTransactionSnapshot()); });
  core::Reader in{request};
  core::Writer out;
  handler_(in, out);
  if (needs_snapshot) PopActiveSnapshot();
  auto exchange = std::make_shared<Exchange>();
  exchange->local_payload = out.take();
  exchange->payload = exchange->local_payload;
  return Reply{std::move(exchange)};
}

Reply Service::send(NodeId node, std::string_view request, Stay stay) const {
  if (node == this_node()) return run_in_place(request);
  return Reply{link_to(node).call(id_, request, stay == Stay::kYes, GetCurrentTransactionNestLevel())};
}

Reply Service::send_for_level(NodeId node, std::string_view request, int level) const {
  return Reply{link_to(node).call(id_, request, true, level)};
}

Reply Service::send_to_commit(NodeId node, std::string_view request) const {
  return Reply{link_to(node).call_to_commit(id_, request)};
}

void Service::post(NodeId node, std::string_view request) const { Link::to(node).post(id_, request); }

Reply Service::send_aside(NodeId node, std::string_view request) const {
  return Reply{Link::to(node).aside(id_, request)};
}

std::string Service::call(NodeId node, std::string_view request, Stay stay) const {
  return std::string{send(node, request, stay).get()};
}

std::vector<std::string> Service::call_each(std::span<const NodeId> nodes, std::string_view request, Stay stay) const {
  // This node goes last, since it works while it is asked.
  std::vector<std::optional<Reply>> replies;
  for (const NodeId node : nodes) {
    replies.push_back(node == this_node() ? std::nullopt : std::optional{send(node, request, stay)});
  }
  for (auto& reply : replies) {
    if (!reply) reply = run_in_place(request);
  }
  std::vector<std::string> results;
  for (const auto& reply : replies) results.emplace_back(reply->get());
  return results;
}

bool is_participant() { return settings.participant; }

bool has_written_at(NodeId node) {
  return node == this_node() ? GetTopTransactionIdIfAny() != InvalidTransactionId : Link::to(node).wrote();
}

TextRows run_sql_at(NodeId node, const std::string& sql, const TextRow& parameters) {
  return core::decode<TextRows>(kRunSql.call(node, core::encode(sql, parameters)));
}

void catch_up_command_counter() {
  for (const Link* link : Link::in_use()) advance_command_counter_to(link->command_counter());
}

}  // namespace spindle::pg
