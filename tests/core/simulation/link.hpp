// A connection from an origin to a participant. Messages carry the clock, and may be lost, late or repeated.
//
// Requests are served in order, as over TCP, so after a lost one only a timeout helps. The participant notices some
// time later that the origin has hung up or crashed, and rolls back what it has not prepared.
#pragma once

#include "participant.hpp"

namespace spindle::core::simulation {

using Request = std::function<Task(Participant&)>;

// TCP hides repeats, but the commit protocol should not depend on that.
enum class Repeats : uint8_t { kHidden, kServed };

struct Exchange {
  int answers = 0;
  Answer answer;  // The first.
};

class Link {
 public:
  Link(World& world, Site& origin, Site& target, TransactionId transaction);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { hang_up(); }

  // The exchange lasts as long as the link.
  const Exchange& send(Request request, Repeats repeats = Repeats::kHidden);
  // Throws Failure if the request failed or the connection is lost.
  Task await(const Exchange& exchange);

  // Whether the participant had written, as of its last answer.
  [[nodiscard]] bool wrote() const;
  // Only for the origin's link to itself.
  Participant& participant();

 private:
  struct Connection;

  void hang_up();

  std::shared_ptr<Connection> connection_;
};

}  // namespace spindle::core::simulation
