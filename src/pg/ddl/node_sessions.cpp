#include "pg/ddl/node_sessions.hpp"

#include <fmt/ranges.h>

#include "pg/catalog/nodes.hpp"

extern "C" {
#include "commands/dbcommands.h"
#include "utils/inval.h"
}

namespace spindle::pg {

SiteSession::SiteSession(const Address& address) : Connection(address) {
  set({{"sd.propagate_ddl", "off"},
       {"sd.local_only", "on"},
       {"session_replication_role", "replica"},
       {"client_min_messages", "error"},
       {"statement_timeout", "0"},
       {"default_transaction_read_only", "off"}});
}

void SiteSession::set(const std::vector<Setting>& values) {
  std::vector<std::string> calls;
  TextRow parameters;
  for (const Setting& setting : values) {
    calls.push_back(
        fmt::format("pg_catalog.set_config(${}, ${}, false)", parameters.size() + 1, parameters.size() + 2));
    parameters.insert(parameters.end(), {setting.name, setting.value});
  }
  query(fmt::format("SELECT {}", fmt::join(calls, ", ")), parameters);
}

NodeSessions::NodeSessions(Node* statement) : node_list_{dictionary_relation("node_entry"), MyDatabaseId} {
  call([this] {
    LockRelationIdForSession(&node_list_, RowShareLock);
    AcceptInvalidationMessages();
  });
  const char* database = call([] { return get_database_name(MyDatabaseId); });
  for (const NodeEntry& node : node_entries()) {
    const Address address{node.name, node.url, database};
    if (node.id == this_node()) {
      own_address_ = address;
    } else {
      sessions_.emplace_back(address);
    }
  }
  set(settings_for(statement));
  // The statements that run here call users' code only as a restricted operation, which cannot change the role back.
  set({{"session_authorization", call([] { return GetUserNameFromId(GetUserId(), false); })}});
}

void NodeSessions::set(const std::vector<Setting>& values) {
  for (SiteSession& session : sessions_) session.set(values);
}

void NodeSessions::run_after_commit(const std::string& sql) {
  call([] {
    while (ActiveSnapshotSet()) PopActiveSnapshot();
    CommitTransactionCommand();
    StartTransactionCommand();
  });
  for (SiteSession& session : sessions_) session.query(sql);
}

std::vector<Address> NodeSessions::addresses() const {
  std::vector<Address> found;
  for (const SiteSession& session : sessions_) found.push_back(session.address());
  return found;
}

}  // namespace spindle::pg
