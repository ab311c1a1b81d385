// The rows of sd.nodes and sd.databases. Every role may read them, so they show no more of a URL than host and port.
#include "pg/cluster/directory.hpp"
#include "pg/cluster/url.hpp"

namespace spindle::pg {
namespace {

TextRows list_nodes() {
  TextRows rows;
  const Membership database = Membership::here();
  const Directory directory;
  for (const Member& node : directory.nodes().members) {
    auto url = parse_url(node.url);
    url.try_emplace("host", url["hostaddr"]);
    url.try_emplace("port", DEF_PGPORT_STR);
    const Member* member = database.find(node.name);
    const char* state = member != nullptr ? "member" : "spare";
    if (node.leaving || (member != nullptr && member->leaving)) state = "draining";
    rows.push_back({node.name, node.role, url["host"], url["port"], state});
  }
  return rows;
}

TextRows list_databases() {
  TextRows rows;
  const Directory directory;
  for (const std::string& database : directory.databases()) {
    for (const Member& node : directory.nodes().members) {
      if (directory.has(database, node)) rows.push_back({database, node.name});
    }
  }
  return rows;
}

}  // namespace
}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_list_nodes) {
  using namespace spindle::pg;
  return return_rows(fcinfo, is_scalable_database() ? list_nodes() : TextRows{});
}

SPINDLE_SQL_FUNCTION(sd_list_databases) {
  using namespace spindle::pg;
  return return_rows(fcinfo, is_scalable_database() ? list_databases() : TextRows{});
}
