#include "core/commit/global_id.hpp"

#include <fmt/format.h>

#include <sstream>

namespace spindle::core {

std::string GlobalId::to_string() const {
  return fmt::format("spindle:{}:{}:{}", static_cast<uint32_t>(origin), boot, xid);
}

std::optional<GlobalId> GlobalId::parse(std::string_view gid) {
  std::istringstream in{std::string{gid.substr(gid.find(':') + 1)}};
  GlobalId id;
  uint32_t origin = 0;
  char colon = 0;
  in >> origin >> colon >> id.boot >> colon >> id.xid;
  id.origin = NodeId{origin};
  return id.to_string() == gid ? std::optional{id} : std::nullopt;
}

}  // namespace spindle::core
