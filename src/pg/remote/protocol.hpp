// What an origin and its participant say to each other.
//
// The origin connects with sd.participant on. Its first statement puts the connection in COPY BOTH mode for good, and
// each CopyData message is then one frame: a Verb and its arguments one way, an Answer and its payload the other.
// Compared with sending SQL, a request needs no portal, and the participant controls its own transaction.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include "core/commit/origin.hpp"
#include "core/snapshot/clock.hpp"

namespace spindle::pg::protocol {

enum class Verb : uint8_t {
  kCall,            // Call, then the request.
  kPost,            // A service's id, then the request. Not answered.
  kAside,           // The same, but answered, and no part of any transaction.
  kSettings,        // CallerSettings, for the calls that follow. Not answered.
  kRollbackTo,      // Nesting: its floor is the level to keep.
  kRelease,         // Ends a transaction that wrote nothing. Not answered.
  kCommit,          // The origin's clock.
  kAbort,           //
  kPrepare,         // A gid, and whether to park the transaction: see txn/prepared.hpp.
  kFinishPrepared,  // What was just prepared: the commit's timestamp, or none to roll back.
};

// Savepoints reach a participant only when there is work for it. Level 1 is the transaction itself.
struct Nesting {
  int32_t floor = 1;  // The origin has released every savepoint above this level since it last spoke.
  int32_t level = 1;  // Where the origin is now.

  static auto fields(auto& self) { return std::tie(self.floor, self.level); }
};

struct Call {
  uint32_t service = 0;
  Nesting nesting;
  // Participants keep their command counters at least at the origin's, so that its command ids hold everywhere.
  uint32_t command = 0;
  bool stay = false;
  std::string_view role;
  core::Origin origin;
  bool retrying = false;  // See origins.hpp.
  core::Timestamp clock = 0;

  static auto fields(auto& self) {
    return std::tie(self.service, self.nesting, self.command, self.stay, self.role, self.origin, self.retrying,
                    self.clock);
  }
};

// Followed by the reply, or by an Error.
struct Answer {
  bool succeeded = false;
  bool in_transaction = false;
  bool wrote = false;  // Or locked a row.
  uint32_t command = 0;
  core::Timestamp clock = 0;

  static auto fields(auto& self) {
    return std::tie(self.succeeded, self.in_transaction, self.wrote, self.command, self.clock);
  }
};

}  // namespace spindle::pg::protocol
