// What an origin does when a table's rows cannot be had.
#pragma once

#include "pg/base/error.hpp"
#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

Error with_rows_held(Error error, NodeId node, Oid relid);

// Runs `work`, which asks a node for rows of a table. If the node is unreachable, says which rows it holds.
template <class F>
auto reach(NodeId node, Oid relid, F work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
    throw with_rows_held(error, node, relid);
  }
}

// Paces the retries of a request that nodes refuse although no newer placement is to be learned. A move has then
// committed at one node and not yet at another, which lasts a moment unless a node has failed.
class MoveWait {
 public:
  // Throws once it has waited for seconds.
  void pause(Oid relid);
  void reset() { waited_ = {}; }

 private:
  std::chrono::milliseconds waited_{0};
};

}  // namespace spindle::pg
