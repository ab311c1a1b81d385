#include "pg/cluster/session.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"
#include "pg/base/settings.hpp"

namespace spindle::pg {
namespace {

const StepBase* first_step = nullptr;

}  // namespace

// The settings undo any defaults of the role or database. The last stops the work soon after its caller gives up.
Session::Session(Address address) : connection_(std::move(address)) {
  query(R"(SET search_path = pg_catalog, pg_temp; SET standard_conforming_strings = on; SET statement_timeout = 0;
           SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;
           SET default_transaction_read_only = off; SET default_transaction_isolation = 'read committed';
           SET client_min_messages = error; SET client_connection_check_interval = 200;
           SELECT set_config(name, (name = 'sd.local_only')::text, false)
           FROM unnest('{sd.local_only, sd.propagate_ddl}'::text[]) name
           WHERE current_setting('is_superuser')::boolean)");
}

std::unique_ptr<Session> Session::try_open(Address address) {
  try {
    return std::make_unique<Session>(std::move(address));
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
    return nullptr;
  }
}

StepBase::StepBase(std::string_view name) noexcept : name_(name), next_(std::exchange(first_step, this)) {}

void StepBase::send(Session& session, std::string_view request) const {
  std::string bytes = "\\x";
  for (const char byte : request) bytes += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  session.query("SELECT sd.cluster_step($1, $2::bytea)", {std::string{name_}, bytes});
}

void StepBase::dispatch(std::string_view name, core::Reader& request) {
  for (const StepBase* step = first_step; step != nullptr; step = step->next_) {
    if (step->name_ == name) return step->perform(request);
  }
  throw Error{ERRCODE_UNDEFINED_FUNCTION, fmt::format("there is no step \"{}\"", name)};
}

std::string field(const TextRow& row, size_t column) { return row.at(column).value_or(""); }

void try_to(const std::function<void()>& undo) {
  try {
    undo();
  } catch (const Error& error) {
    warn(error);
  }
}

void warn(const Error& error) {
  call([&] { error.report(WARNING); });
}

}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_cluster_step) {
  using namespace spindle::pg;
  const bytea* bytes = call([&] { return PG_GETARG_BYTEA_PP(1); });
  spindle::core::Reader request{{VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes)}};
  const Scoped whole_database{settings.local_only, false};
  StepBase::dispatch(text_of(PG_GETARG_DATUM(0)), request);
  PG_RETURN_VOID();
}
