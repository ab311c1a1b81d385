#include "pg/base/sql.hpp"

#include "pg/base/handles.hpp"

extern "C" {
#include "executor/spi.h"
#include "funcapi.h"
}

namespace spindle::pg {

TextRows run_sql(const std::string& sql, const TextRow& parameters) {
  std::vector<Oid> types(parameters.size(), TEXTOID);
  std::vector<Datum> values(parameters.size());
  std::string nulls;
  call([] {
    SPI_connect();
    PushActiveSnapshot(GetTransactionSnapshot());
  });
  for (size_t i = 0; const auto& parameter : parameters) {
    nulls += parameter ? ' ' : 'n';
    if (parameter) values[i] = call([&] { return CStringGetTextDatum(parameter->c_str()); });
    ++i;
  }
  const int status = call([&] {
    return SPI_execute_with_args(sql.c_str(), static_cast<int>(types.size()), types.data(), values.data(),
                                 nulls.c_str(), false, 0);
  });
  if (status < 0) throw Error{ERRCODE_INTERNAL_ERROR, fmt::format("{}: {}", SPI_result_code_string(status), sql)};

  SPITupleTable* table = SPI_tuptable;
  TextRows rows(table != nullptr ? table->numvals : 0);
  for (size_t row = 0; row < rows.size(); ++row) {
    for (int column = 1; column <= table->tupdesc->natts; ++column) {
      const char* value = call([&] { return SPI_getvalue(table->vals[row], table->tupdesc, column); });
      rows[row].push_back(value != nullptr ? std::optional<std::string>{value} : std::nullopt);
    }
  }
  call([] {
    PopActiveSnapshot();
    SPI_finish();
  });
  return rows;
}

TextRows run_sql_as_site(const std::string& sql, const TextRow& parameters) {
  const auto site = ActingAs::superuser();
  const PortableText portable;
  return run_sql(sql, parameters);
}

Datum return_rows(FunctionCallInfo fcinfo, const TextRows& rows) {
  auto* result = reinterpret_cast<ReturnSetInfo*>(fcinfo->resultinfo);
  AttInMetadata* columns = call([&] {
    InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
    return TupleDescGetAttInMetadata(result->setDesc);
  });
  for (const TextRow& row : rows) {
    std::vector<char*> values;
    for (const auto& value : row) values.push_back(value ? const_cast<char*>(value->c_str()) : nullptr);
    call([&] { tuplestore_puttuple(result->setResult, BuildTupleFromCStrings(columns, values.data())); });
  }
  return 0;
}

}  // namespace spindle::pg
