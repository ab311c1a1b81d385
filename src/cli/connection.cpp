#include "cli/connection.hpp"

#include <libpq-fe.h>

#include "cli/failure.hpp"

namespace spindle::cli {
namespace {

std::string with_client_options(const std::string& url) { return url + "?connect_timeout=5&application_name=spindle"; }

[[noreturn]] void fail_with_last_error(const PGconn* connection) { fail("{}", PQerrorMessage(connection)); }

Table to_table(const PGresult* result) {
  Table table;
  table.rows.resize(PQntuples(result));
  for (int column = 0; column < PQnfields(result); ++column) {
    table.header.emplace_back(PQfname(result, column));
    for (int row = 0; row < PQntuples(result); ++row) table.rows[row].emplace_back(PQgetvalue(result, row, column));
  }
  return table;
}

}  // namespace

Connection::Connection(const std::string& url, std::chrono::seconds statement_timeout)
    : connection_(PQconnectdb(with_client_options(url).c_str()), PQfinish) {
  if (PQstatus(connection_.get()) != CONNECTION_OK) fail_with_last_error(connection_.get());
  query(fmt::format("SET statement_timeout = '{}s'", statement_timeout.count()));
  query("SET client_min_messages = warning");
}

Table Connection::query(const std::string& sql, const std::vector<std::string>& parameters) const {
  std::vector<const char*> values;
  values.reserve(parameters.size());
  for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
  const std::unique_ptr<PGresult, decltype(&PQclear)> result(
      PQexecParams(connection_.get(), sql.c_str(), static_cast<int>(values.size()), nullptr, values.data(), nullptr,
                   nullptr, 0),
      PQclear);
  const ExecStatusType status = PQresultStatus(result.get());
  if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) fail_with_last_error(connection_.get());
  return to_table(result.get());
}

Readiness ping(const std::string& url) {
  switch (PQping(with_client_options(url).c_str())) {
    case PQPING_OK:
      return Readiness::kServing;
    case PQPING_REJECT:
      return Readiness::kRefusing;
    default:
      return Readiness::kSilent;
  }
}

}  // namespace spindle::cli
