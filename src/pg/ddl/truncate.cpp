#include "pg/ddl/truncate.hpp"

#include "pg/base/names.hpp"
#include "pg/compat.hpp"
#include "pg/ddl/effects.hpp"
#include "pg/ddl/locking.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "catalog/dependency.h"
#include "commands/tablecmds.h"
#include "pgstat.h"
#include "storage/predicate.h"
}

namespace spindle::pg {
namespace {

void restart_owned_sequences(Oid relid) {
  const List* sequences = call([=] { return getOwnedSequences(relid); });
  for (int i = 0; i < list_length(sequences); ++i) {
    run_sql_as_site(fmt::format("ALTER SEQUENCE {} RESTART", RelationName::of(list_nth_oid(sequences, i)).quoted()));
  }
}

const Service kTruncate{"ddl.truncate", [](core::Reader& request, core::Writer&) {
                          const bool restart_sequences = request.get<bool>();
                          for (const RelationName& name : request.get<std::vector<RelationName>>()) {
                            const Oid relid = name.resolve(AccessExclusiveLock);
                            if (call([=] { return get_rel_relkind(relid); }) == RELKIND_RELATION) {
                              discard_stored_rows(relid);
                            }
                            if (restart_sequences) restart_owned_sequences(relid);
                          }
                        }};

// Tools that reset a database between tests empty every table that they find outside PostgreSQL's own schemas.
void spare_dictionary(const TruncateStmt* statement) {
  for (const RangeVar* name : each<RangeVar>(statement->relations)) {
    const Oid relid = find_relation(name);
    if (relid == InvalidOid || relid != dictionary_relation(name->relname)) continue;
    throw Error{ERRCODE_INSUFFICIENT_PRIVILEGE,
                fmt::format(R"(permission denied: "{}" is a system catalog)", name->relname)}
        .hint("Leave out schema sd.");
  }
}

// One attempt. BEFORE triggers must see the rows of all sites and AFTER triggers none, so the other sites are
// emptied in between: when this one has been, and PostgreSQL looks up the next function to call.
class Truncation {
 public:
  explicit Truncation(const Statement& statement) : statement_(statement) {}

  void run() {
    statement_.run_as_subcommand(statement_.tree());
    if (!sent_) send();
  }

  static bool on_function_lookup(Oid function) {
    if (current_ != nullptr && !current_->sent_) {
      entry([] {
        if (current_->done_here()) current_->send();
      });
    }
    return next_lookup_hook != nullptr && next_lookup_hook(function);
  }

  static inline needs_fmgr_hook_type next_lookup_hook = nullptr;

 private:
  // A name may have come to mean another table while its lock was awaited; the one that was meant first is not locked.
  [[nodiscard]] std::vector<Oid> shared_tables() const {
    std::vector<Oid> tables = effects_.truncated();
    std::erase_if(tables, [](Oid relid) {
      return !compat::holds_relation_lock(relid, AccessExclusiveLock) || is_own_relation(relid);
    });
    return tables;
  }

  // An attempt is a subtransaction of its own, so a table has new storage from it only once it is truncated.
  [[nodiscard]] bool done_here() const {
    return std::ranges::any_of(shared_tables(), [this](Oid relid) {
      return compat::subtransaction_of_new_file(OpenRelation{relid, NoLock}.get()) == subtransaction_;
    });
  }

  void send() {
    sent_ = true;
    std::vector<RelationName> tables;
    for (const Oid relid : shared_tables()) tables.push_back(RelationName::of(relid));
    kTruncate.call_each(hold_other_nodes(),
                        core::encode(castNode(TruncateStmt, statement_.tree())->restart_seqs, tables));
    catch_up_command_counter();
  }

  static inline Truncation* current_ = nullptr;
  Scoped<Truncation*> running_{current_, this};
  const Statement& statement_;
  Effects effects_;
  SubTransactionId subtransaction_ = GetCurrentSubTransactionId();
  bool sent_ = false;
};

}  // namespace

void install_truncate() {
  Truncation::next_lookup_hook = std::exchange(needs_fmgr_hook, Truncation::on_function_lookup);
}

void truncate_everywhere(const Statement& statement) {
  spare_dictionary(castNode(TruncateStmt, statement.tree()));
  retry_until_unblocked(statement.tree(), [&] {
    hold_other_nodes();
    Truncation{statement}.run();
  });
}

void discard_stored_rows(Oid relid) {
  const OpenRelation table{relid, NoLock};
  call([&] {
    CheckTableNotInUse(table.get(), "TRUNCATE");
    CheckTableForSerializableConflictIn(table.get());
    compat::replace_with_empty_file(table.get());
  });
  if (const Oid out_of_line = table->rd_rel->reltoastrelid) {
    const OpenRelation values{out_of_line, AccessExclusiveLock};
    call([&] { compat::replace_with_empty_file(values.get()); });
  }
  call([&] {
    compat::rebuild_indexes(relid);
    pgstat_count_truncate(table.get());
  });
}

}  // namespace spindle::pg
