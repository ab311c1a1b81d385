// A participant's end of the connection. While it waits it does the chores of an idle backend.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

class OriginStream {
 public:
  // Enters COPY BOTH mode.
  OriginStream();

  // The next frame, valid until the next call. Ends the backend when the origin has gone.
  std::string_view receive(bool in_transaction);
  void send(std::string_view head, std::string_view body);

 private:
  void idle(bool in_transaction) const;

  StringInfoData frame_{};
  StringInfoData answer_{};
};

}  // namespace spindle::pg
