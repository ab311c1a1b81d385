// One call of a function or procedure, carried to another site, and its result carried back.
#pragma once

#include "pg/rows/row_codec.hpp"

namespace spindle::pg {

// What a call returns: one value, or a row of OUT parameters, or a set of either.
class ResultShape {
 public:
  explicit ResultShape(FuncExpr* call);

  [[nodiscard]] bool can_travel() const;
  [[nodiscard]] TupleDesc columns() const { return columns_; }

  void write(NullableDatum value, core::Writer& out) const;
  void write(ReturnSetInfo& set, core::Writer& out) const;
  // Returns the values as the result of the call.
  Datum read(std::string_view bytes, FunctionCallInfo fcinfo) const;

 private:
  Datum read_set(core::Reader& in, ReturnSetInfo& set) const;

  bool is_set_;
  bool is_row_ = false;
  TupleDesc columns_ = nullptr;  // Null for a record that does not say what it holds.
};

// Null if the routine is not called by an ordinary expression, as an operator or a trigger is not.
FuncExpr* call_expression(FunctionCallInfo fcinfo);

// Whether another site has the routine and its types, and its values mean the same there.
bool can_travel(FunctionCallInfo fcinfo);

std::string encode_invocation(FunctionCallInfo fcinfo);

// Calls the routine here, whose caller's privilege the origin has checked. Returns what ResultShape::read takes.
std::string invoke(std::string_view invocation);

}  // namespace spindle::pg
