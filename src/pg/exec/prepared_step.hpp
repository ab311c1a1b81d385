// A step's statement, parsed at this site and cached until the catalogs change.
#pragma once

#include "pg/base/handles.hpp"
#include "pg/exec/index_lookup.hpp"
#include "pg/exec/step.hpp"
#include "pg/rows/row_codec.hpp"

namespace spindle::pg {

class PreparedStep {
 public:
  // The caller has locked the step's tables.
  static std::shared_ptr<PreparedStep> find(std::string_view statement);

  explicit PreparedStep(std::string_view statement);

  // In the current memory context.
  [[nodiscard]] ParamListInfo bind(const Datum* values, const bool* nulls);

  // The cached plan if that is cheap; otherwise one for these values, in the current memory context.
  // `rewound` is the snapshot that it will run under, if that is of an earlier time than it was taken.
  PlannedStmt* plan_for(ParamListInfo parameters, Snapshot rewound);
  // Null unless the plan can be run as one.
  [[nodiscard]] const IndexLookup* as_lookup(const PlannedStmt* plan) const {
    return plan == generic_plan_ && lookup_ ? &*lookup_ : nullptr;
  }

  [[nodiscard]] const char* sql() const { return sql_.c_str(); }
  [[nodiscard]] const std::vector<Oid>& parameter_types() const { return parameter_types_; }
  [[nodiscard]] const RowCodec& parameter_codec() const { return *parameter_codec_; }
  const RowCodec& result_codec(TupleDesc result);
  [[nodiscard]] bool depends_on(Oid relid) const { return list_member_oid(generic_plan_->relationOids, relid); }

 private:
  static ParamExternData* fetch_parameter(ParamListInfo list, int id, bool speculative, ParamExternData* spare);
  void parse();
  PlannedStmt* plan(ParamListInfo parameters) const;

  OwnedContext memory_;
  std::string sql_;
  bool partial_aggregates_;
  std::vector<Oid> parameter_types_;
  std::vector<FailedValue> failures_;
  std::optional<RowCodec> parameter_codec_;
  std::optional<RowCodec> result_codec_;
  Query* query_ = nullptr;
  PlannedStmt* generic_plan_ = nullptr;
  std::optional<IndexLookup> lookup_;
};

void install_step_cache();

}  // namespace spindle::pg
