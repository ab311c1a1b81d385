#include "pg/routines/invocation.hpp"

#include "pg/routines/object_name.hpp"
#include "pg/txn/moment.hpp"

extern "C" {
#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "utils/datum.h"
#include "utils/tuplestore.h"
}

namespace spindle::pg {
namespace {

// Polymorphic routines make the types of a call differ from those that were declared.
struct Signature {
  RoutineName routine;
  std::vector<ObjectName> argument_types;
  ObjectName result_type;
  ObjectName collation;
  bool is_variadic = false;

  static auto fields(auto& self) {
    return std::tie(self.routine, self.argument_types, self.result_type, self.collation, self.is_variadic);
  }
};

bool type_can_travel(Oid type) {
  // A cursor would stay behind.
  const Oid base = call([=] { return getBaseType(type); });
  if (base == REFCURSOROID || base == REFCURSORARRAYOID) return false;
  return RowCodec::can_carry(type) && !ObjectName::of_type(type).is_temporary();
}

std::vector<Oid> argument_types_of(const FuncExpr& expression) {
  std::vector<Oid> types;
  for (const Node* argument : each(expression.args)) types.push_back(exprType(argument));
  return types;
}

TupleTableSlot* make_slot(TupleDesc columns, const TupleTableSlotOps& kind) {
  return call([&] { return MakeSingleTupleTableSlot(columns, &kind); });
}

FuncExpr* read_expression(core::Reader& in) {
  const auto signature = in.get<Signature>();
  const Oid routine = signature.routine.resolve();
  const Oid result_type = signature.result_type.resolve_type();
  const Oid collation = signature.collation.resolve_collation();
  List* arguments = NIL;
  for (const ObjectName& name : signature.argument_types) {
    const Oid type = name.resolve_type();
    Const* argument = call([=] { return makeNullConst(type, -1, type_is_collatable(type) ? collation : InvalidOid); });
    RowCodec{std::array{type}}.read(in, &argument->constvalue, &argument->constisnull);
    arguments = call([=] { return lappend(arguments, argument); });
  }
  return call([&] {
    FuncExpr* expression = makeFuncExpr(routine, result_type, arguments, InvalidOid, collation, COERCE_EXPLICIT_CALL);
    expression->funcretset = get_func_retset(routine);
    expression->funcvariadic = signature.is_variadic;
    return expression;
  });
}

FunctionCallInfo prepare_call(FuncExpr* expression) {
  return call([=] {
    auto* function = static_cast<FmgrInfo*>(palloc(sizeof(FmgrInfo)));
    fmgr_info(expression->funcid, function);
    fmgr_info_set_expr(as_node(expression), function);
    const int count = list_length(expression->args);
    auto* fcinfo = static_cast<FunctionCallInfo>(palloc(SizeForFunctionCallInfo(count)));
    InitFunctionCallInfoData(*fcinfo, function, count, expression->inputcollid, nullptr, nullptr);
    for (int i = 0; const Const* argument : each<Const>(expression->args)) {
      fcinfo->args[i++] = {argument->constvalue, argument->constisnull};
    }
    if (get_func_prokind(expression->funcid) == PROKIND_PROCEDURE) {
      auto* context = makeNode(CallContext);
      context->atomic = true;
      fcinfo->context = as_node(context);
    }
    return fcinfo;
  });
}

NullableDatum call_once(FunctionCallInfo fcinfo) {
  fcinfo->isnull = false;
  const Datum value = call([=] { return FunctionCallInvoke(fcinfo); });
  return {value, fcinfo->isnull};
}

void call_for_set(FunctionCallInfo fcinfo, const ResultShape& shape, core::Writer& out) {
  ReturnSetInfo set{};
  set.type = T_ReturnSetInfo;
  set.econtext = call(CreateStandaloneExprContext);
  set.expectedDesc = shape.columns();
  set.allowedModes = SFRM_ValuePerCall | SFRM_Materialize | SFRM_Materialize_Preferred;
  set.returnMode = SFRM_ValuePerCall;
  fcinfo->resultinfo = as_node(&set);
  do {
    check_for_interrupts();
    set.isDone = ExprSingleResult;
    const NullableDatum value = call_once(fcinfo);
    if (set.returnMode == SFRM_Materialize) {
      shape.write(set, out);
    } else if (set.isDone != ExprEndResult) {
      shape.write(value, out);
    }
  } while (set.isDone == ExprMultipleResult);
  call([&] { FreeExprContext(set.econtext, true); });
}

}  // namespace

ResultShape::ResultShape(FuncExpr* call) : is_set_(call->funcretset) {
  pg::call([&] {
    const TypeFuncClass kind = get_expr_result_type(as_node(call), nullptr, &columns_);
    if (kind == TYPEFUNC_RECORD || kind == TYPEFUNC_OTHER) return;
    is_row_ = kind != TYPEFUNC_SCALAR;
    if (is_row_) {
      BlessTupleDesc(columns_);
    } else {
      columns_ = CreateTemplateTupleDesc(1);
      TupleDescInitEntry(columns_, 1, nullptr, call->funcresulttype, -1, 0);
    }
  });
}

bool ResultShape::can_travel() const {
  if (columns_ == nullptr) return false;
  for (int i = 0; i < columns_->natts; ++i) {
    const auto* column = TupleDescAttr(columns_, i);
    if (!column->attisdropped && !type_can_travel(column->atttypid)) return false;
  }
  return true;
}

// Each value starts with whether it is there: a null row is not a row of nulls.
void ResultShape::write(NullableDatum value, core::Writer& out) const {
  out.put(!value.isnull);
  if (value.isnull) return;
  if (!is_row_) return RowCodec{columns_}.write(&value.value, &value.isnull, out);
  TupleTableSlot* row = make_slot(columns_, TTSOpsVirtual);
  call([=] { ExecStoreHeapTupleDatum(PointerGetDatum(DatumGetHeapTupleHeader(value.value)), row); });
  RowCodec{columns_}.write(row, out);
  ExecDropSingleTupleTableSlot(row);
}

void ResultShape::write(ReturnSetInfo& set, core::Writer& out) const {
  if (set.setResult == nullptr) return;
  const RowCodec codec{columns_};
  TupleTableSlot* row = make_slot(columns_, TTSOpsMinimalTuple);
  while (call([&] { return tuplestore_gettupleslot(set.setResult, true, false, row); })) {
    codec.write(row, out.put(true));
  }
  ExecDropSingleTupleTableSlot(row);
  call([&] { tuplestore_end(set.setResult); });
}

Datum ResultShape::read(std::string_view bytes, FunctionCallInfo fcinfo) const {
  core::Reader in{bytes};
  if (is_set_) return read_set(in, *castNode(ReturnSetInfo, fcinfo->resultinfo));
  if (!in.get<bool>()) PG_RETURN_NULL();
  TupleTableSlot* row = make_slot(columns_, TTSOpsVirtual);
  RowCodec{columns_}.read(in, row);
  const auto* first = TupleDescAttr(columns_, 0);
  return call([&] {
    return is_row_ ? ExecFetchSlotHeapTupleDatum(row) : datumCopy(row->tts_values[0], first->attbyval, first->attlen);
  });
}

Datum ResultShape::read_set(core::Reader& in, ReturnSetInfo& set) const {
  call([&] {
    MemoryContext caller = MemoryContextSwitchTo(set.econtext->ecxt_per_query_memory);
    set.setResult = tuplestore_begin_heap((set.allowedModes & SFRM_Materialize_Random) != 0, false, work_mem);
    set.setDesc = CreateTupleDescCopy(columns_);
    MemoryContextSwitchTo(caller);
  });
  set.returnMode = SFRM_Materialize;
  const RowCodec codec{columns_};
  TupleTableSlot* row = make_slot(columns_, TTSOpsVirtual);
  const OwnedContext scratch;
  const Scoped memory{CurrentMemoryContext, scratch.get()};
  while (!in.done()) {
    in.get<bool>() ? codec.read(in, row) : void(ExecStoreAllNullTuple(row));
    call([&] { tuplestore_puttupleslot(set.setResult, row); });
    MemoryContextReset(scratch.get());
  }
  return 0;
}

FuncExpr* call_expression(FunctionCallInfo fcinfo) { return NODE_AS(FuncExpr, fcinfo->flinfo->fn_expr); }

bool can_travel(FunctionCallInfo fcinfo) {
  FuncExpr* expression = call_expression(fcinfo);
  return expression != nullptr && !RoutineName::of(expression->funcid).name.is_temporary() &&
         std::ranges::all_of(argument_types_of(*expression), type_can_travel) && ResultShape{expression}.can_travel();
}

std::string encode_invocation(FunctionCallInfo fcinfo) {
  const FuncExpr& expression = *call_expression(fcinfo);
  const std::vector<Oid> types = argument_types_of(expression);
  Signature signature{RoutineName::of(expression.funcid),
                      {},
                      ObjectName::of_type(expression.funcresulttype),
                      ObjectName::of_collation(fcinfo->fncollation),
                      expression.funcvariadic};
  std::ranges::transform(types, std::back_inserter(signature.argument_types), ObjectName::of_type);
  core::Writer out;
  out.put(signature);
  for (size_t i = 0; i < types.size(); ++i) {
    RowCodec{std::array{types[i]}}.write(&fcinfo->args[i].value, &fcinfo->args[i].isnull, out);
  }
  return out.take();
}

std::string invoke(std::string_view invocation) {
  core::Reader in{invocation};
  FuncExpr* expression = read_expression(in);
  const ResultShape shape{expression};
  FunctionCallInfo fcinfo = prepare_call(expression);
  // The queries of a function that is not volatile share its caller's snapshot.
  const auto moment = std::make_shared<Moment>();
  const bool is_volatile = call([=] { return func_volatile(expression->funcid); }) == PROVOLATILE_VOLATILE;
  if (!is_volatile && !Moment::of(GetActiveSnapshot())) moment->mark(GetActiveSnapshot());
  core::Writer out;
  expression->funcretset ? call_for_set(fcinfo, shape, out) : shape.write(call_once(fcinfo), out);
  return out.take();
}

}  // namespace spindle::pg
