#include "pg/exec/step_reads.hpp"

#include "pg/exec/prepared_step.hpp"

namespace spindle::pg {
namespace {

RowsByTable rows_of(PreparedStep& step, const Datum* values, const bool* nulls) {
  const auto& types = step.parameter_types();
  ParamListInfo parameters = call([&] { return makeParamList(static_cast<int>(types.size())); });
  for (size_t i = 0; i < types.size(); ++i) parameters->params[i] = {values[i], nulls[i], PARAM_FLAG_CONST, types[i]};
  return rows_scanned(step.plan_for(parameters, nullptr), parameters);
}

}  // namespace

Reads reads_of_step(std::string_view statement, const Datum* values, const bool* nulls) {
  return Reads{[=] { return rows_of(*PreparedStep::find(statement), values, nulls); }};
}

Reads reads_of_step(std::string_view statement, core::Reader parameters) {
  return Reads{[=]() mutable {
    const auto step = PreparedStep::find(statement);
    std::vector<Datum> values(step->parameter_types().size());
    auto* nulls = static_cast<bool*>(call([&] { return palloc(values.size()); }));
    step->parameter_codec().read(parameters, values.data(), nulls);
    return rows_of(*step, values.data(), nulls);
  }};
}

}  // namespace spindle::pg
