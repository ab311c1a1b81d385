#pragma once

#include <cstdint>

namespace spindle::core {

// A node of one scalable database. Ids are never reused, so a stale image cannot name the wrong node.
enum class NodeId : uint32_t {};

// A table's identity at every site, where its OIDs differ.
enum class TableId : uint64_t {};

}  // namespace spindle::core
