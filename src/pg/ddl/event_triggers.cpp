#include "pg/ddl/event_triggers.hpp"

extern "C" {
#include "commands/event_trigger.h"
#include "tcop/utility.h"
}

namespace spindle::pg {
namespace {

bool has_event_triggers(Node* statement) {
  if (const auto* stmt = NODE_AS(GrantStmt, statement)) return EventTriggerSupportsObjectType(stmt->objtype);
  if (const auto* stmt = NODE_AS(CommentStmt, statement)) return EventTriggerSupportsObjectType(stmt->objtype);
  if (const auto* stmt = NODE_AS(SecLabelStmt, statement)) return EventTriggerSupportsObjectType(stmt->objtype);
  return call([=] { return command_tag_event_trigger_ok(CreateCommandTag(statement)); });
}

}  // namespace

void fire_start_triggers(Node* statement) {
  if (has_event_triggers(statement)) call([=] { EventTriggerDDLCommandStart(statement); });
}

void with_end_triggers(Node* statement, const std::function<void()>& work) {
  if (!has_event_triggers(statement)) return work();
  const bool collecting = call(EventTriggerBeginCompleteQuery);
  const Finally end{[=] {
    if (collecting) EventTriggerEndCompleteQuery();
  }};
  work();
  call([=] {
    EventTriggerSQLDrop(statement);
    EventTriggerDDLCommandEnd(statement);
    CommandCounterIncrement();
  });
}

}  // namespace spindle::pg
