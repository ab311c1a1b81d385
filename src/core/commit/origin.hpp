#pragma once

#include <compare>
#include <cstdint>
#include <tuple>

#include "core/base/ids.hpp"

namespace spindle::core {

// Names a running transaction by the process that leads it. Unlike a GlobalId, it needs no xid.
struct Origin {
  NodeId node{};
  int32_t pid = 0;
  uint32_t serial = 0;      // Tells that process's transactions apart.
  bool background = false;  // No client waits for it.

  auto operator<=>(const Origin&) const = default;
  static auto fields(auto& self) { return std::tie(self.node, self.pid, self.serial, self.background); }
};

}  // namespace spindle::core
