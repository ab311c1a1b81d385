// Loads the extension: every subsystem installs its hooks here.
#include "pg/advisory/holdings.hpp"
#include "pg/base/error.hpp"
#include "pg/base/settings.hpp"
#include "pg/base/shared_memory.hpp"
#include "pg/catalog/images.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/cluster/spares.hpp"
#include "pg/copy/copy.hpp"
#include "pg/ddl/hook.hpp"
#include "pg/deadlock/victim.hpp"
#include "pg/exec/prepared_step.hpp"
#include "pg/exec/site_scan.hpp"
#include "pg/exec/step_services.hpp"
#include "pg/functions/large_objects.hpp"
#include "pg/growth/tally.hpp"
#include "pg/notify/notifications.hpp"
#include "pg/plan/planner.hpp"
#include "pg/remote/participant.hpp"
#include "pg/routines/hook.hpp"
#include "pg/sequences/hooks.hpp"
#include "pg/serializable/hooks.hpp"
#include "pg/txn/commit.hpp"
#include "pg/txn/snapshots.hpp"
#include "pg/workers/launcher.hpp"
#include "pg/write/writes.hpp"

#pragma GCC visibility push(default)
extern "C" {
PG_MODULE_MAGIC;
void _PG_init();  // NOLINT(bugprone-reserved-identifier): PostgreSQL looks for this name.
}
#pragma GCC visibility pop

void _PG_init() {
  using namespace spindle::pg;
  entry([] {
    if (!process_shared_preload_libraries_in_progress) {
      throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "spindle must be loaded when the server starts"}.hint(
          "Add it to shared_preload_libraries, and restart the server.");
    }
    define_settings();
    SharedArea::install_all();
    install_node_cache();
    install_table_cache();
    install_image_cache();
    install_participant();
    install_commit_protocol();
    // Callbacks run last to first, and at commit these two must come just before the protocol.
    install_advisory_locks();
    install_notifications();
    install_step_cache();
    install_step_cursors();
    install_site_scan();
    install_planner();
    install_large_objects();
    install_copy();
    install_sequences();  // After the planner and COPY, before schema changes.
    install_ddl();
    install_writes();  // After schema changes, so that its hook runs before theirs.
    install_deadlock_details();
    install_snapshots();  // After the hooks that may run queries before a statement starts.
    install_serializable();
    install_routines();
    install_launcher();
    install_tally();
    install_spare_nodes();
  });
}
