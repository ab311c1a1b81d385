// SQL at this site, for housekeeping: values go in and come out as text.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

using TextRow = std::vector<std::optional<std::string>>;
using TextRows = std::vector<TextRow>;

// Runs one statement as the current role, with a new snapshot. $1, $2, ... have type text.
TextRows run_sql(const std::string& sql, const TextRow& parameters = {});

// The same as a superuser, under PortableText: for the dictionary and the catalogs, where no user's code can run.
TextRows run_sql_as_site(const std::string& sql, const TextRow& parameters = {});

// Returns rows from a set-returning SQL function, converting each value to its column's type.
Datum return_rows(FunctionCallInfo fcinfo, const TextRows& rows);

}  // namespace spindle::pg
