#include "pg/cluster/spares.hpp"

#include "pg/catalog/spare_nodes.hpp"
#include "pg/cluster/directory.hpp"
#include "pg/cluster/joining.hpp"

extern "C" {
#include "utils/inval.h"
}

namespace spindle::pg {
namespace {

std::vector<Member> spares() {
  const Membership membership = Membership::here();
  if (membership.database.root == current_database()) return {};
  std::vector<Member> nodes = Directory{}.nodes().members;
  std::erase_if(nodes, [&](const Member& node) { return !node.takes_rows() || membership.find(node.name) != nullptr; });
  return nodes;
}

bool draw_spare() {
  const std::vector<Member> nodes = spares();
  if (nodes.empty()) return false;
  Session session{Membership::here().self().address(current_database())};
  for (const Member& node : nodes) {
    try {
      add_member(session, node);
    } catch (Error& error) {
      if (error.sqlstate() == ERRCODE_QUERY_CANCELED) throw;
      // Another member may have drawn it a moment before.
      if (error.sqlstate() != ERRCODE_DUPLICATE_OBJECT) {
        warn(std::move(error).context(fmt::format("drawing in spare node \"{}\"", node.name)));
        continue;
      }
    }
    call([] { AcceptInvalidationMessages(); });
    return true;
  }
  return false;
}

}  // namespace

void install_spare_nodes() {
  spare_nodes = {[] { return !spares().empty(); }, draw_spare};
}

}  // namespace spindle::pg
