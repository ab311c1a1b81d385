#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "core/base/ids.hpp"

namespace spindle::core {

// Names a distributed transaction wherever it is prepared, and says whom to ask for its outcome.
struct GlobalId {
  NodeId origin{};
  // Differs each time the origin starts: after a crash, it may give an xid that it never logged to another.
  uint64_t boot = 0;
  uint64_t xid = 0;

  [[nodiscard]] std::string to_string() const;
  // Empty for a user's own prepared transaction.
  static std::optional<GlobalId> parse(std::string_view gid);

  bool operator==(const GlobalId&) const = default;
  static auto fields(auto& self) { return std::tie(self.origin, self.boot, self.xid); }
};

}  // namespace spindle::core
