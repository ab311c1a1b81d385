// A participant's end of the connection. While it waits it does the chores of an idle backend.
#pragma once

#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

class OriginStream {
 public:
  // Enters COPY BOTH mode.
  OriginStream();

  // The next frame, valid until the next call. Ends the backend when the origin has gone, or has been silent for long
  // in the middle of a transaction. `working_for` is its node while there is one.
  std::string_view receive(std::optional<NodeId> working_for);
  void send(std::string_view head, std::string_view body);

 private:
  void idle(std::optional<NodeId> working_for) const;

  StringInfoData frame_{};
  StringInfoData answer_{};
};

}  // namespace spindle::pg
