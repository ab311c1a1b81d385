#include "pg/remote/unreachable.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/images.hpp"
#include "pg/catalog/key_privileges.hpp"
#include "pg/compat.hpp"

extern "C" {
#include "utils/wait_event.h"
}

namespace spindle::pg {

Error with_rows_held(Error error, NodeId node, Oid relid) {
  const LayoutPtr image = image_of(relid);
  if (!image->placement().holds_rows(node)) return error;
  const bool may_see_keys = may_see_bounds(relid, image->placement());
  const std::string rows = may_see_keys ? image->placement().describe_rows_at(node) : "rows";
  return std::move(error).detail(fmt::format("It holds {} of table \"{}\".", rows, RelationName::of(relid).name));
}

void MoveWait::pause(Oid relid) {
  using std::chrono::milliseconds;
  constexpr milliseconds kLongestWait{8000};
  if (waited_ >= kLongestWait) {
    throw Error{ERRCODE_CONNECTION_FAILURE,
                fmt::format("a move of rows of table \"{}\" is in doubt", RelationName::of(relid).name)}
        .hint(fmt::format("Check that node \"{}\", the table's home, is running.",
                          node_entry(image_of(relid)->placement().home).name));
  }
  const milliseconds nap = std::clamp(waited_ / 4, milliseconds{1}, milliseconds{100});
  waited_ += nap;
  call([=] { WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, nap.count(), PG_WAIT_EXTENSION); });
  check_for_interrupts();
}

}  // namespace spindle::pg
