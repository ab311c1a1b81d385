#include "pg/sequences/functions.hpp"

#include <array>

#include "pg/base/handles.hpp"
#include "pg/catalog/counterparts.hpp"
#include "pg/remote/confinement.hpp"
#include "pg/sequences/entries.hpp"
#include "pg/sequences/session.hpp"
#include "pg/sequences/visitors.hpp"

extern "C" {
#include "commands/sequence.h"
#include "funcapi.h"
#include "parser/parse_coerce.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
}

namespace spindle::pg {
namespace {

// Marks a draw for an identity column, which needs no privilege. No SQL text gives a call of ours this form.
constexpr CoercionForm kIdentityForm = COERCE_SQL_SYNTAX;

bool may_concern_another_node(const FuncExpr& function) {
  const auto* constant = function.args != NIL ? NODE_AS(Const, linitial(function.args)) : nullptr;
  return constant == nullptr || concerns_another_node(DatumGetObjectId(constant->constvalue));
}

bool has_privilege(Oid sequence, AclMode any_of) {
  return call([=] { return pg_class_aclcheck(sequence, GetUserId(), any_of); }) == ACLCHECK_OK;
}

void require_privilege(Oid sequence, AclMode any_of) {
  if (has_privilege(sequence, any_of)) return;
  call([=] { aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SEQUENCE, get_rel_name(sequence)); });
}

void require_writable(const char* function) {
  call([=] {
    PreventCommandIfReadOnly(function);
    PreventCommandIfParallelMode(function);
  });
}

bool is_for_identity(FunctionCallInfo fcinfo) {
  const auto* function = NODE_AS(FuncExpr, fcinfo->flinfo->fn_expr);
  return function != nullptr && function->funcformat == kIdentityForm;
}

int64_t current_value(Oid relid) {
  check_currval_is_known(relid);
  const auto value = remote_current_value(relid);
  if (!value) return call([=] { return DatumGetInt64(DirectFunctionCall1(currval_oid, ObjectIdGetDatum(relid))); });
  const OpenRelation sequence{relid, AccessShareLock};
  require_privilege(relid, ACL_SELECT | ACL_USAGE);
  return *value;
}

}  // namespace

bool concerns_another_node(Oid sequence) {
  return has_home_elsewhere(sequence) || remote_current_value(sequence) || is_visitor();
}

Expr* identity_from_home(const NextValueExpr& identity) {
  const Oid function = counterpart_of(F_NEXTVAL);
  return call([&] {
    Const* sequence =
        makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(identity.seqid), false, true);
    FuncExpr* draw = makeFuncExpr(function, INT8OID, list_make1(sequence), InvalidOid, InvalidOid, kIdentityForm);
    return reinterpret_cast<Expr*>(coerce_to_target_type(nullptr, as_node(draw), INT8OID, identity.typeId, -1,
                                                         COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1));
  });
}

SPINDLE_SQL_FUNCTION(sd_sequence_support) { return simplify_to_counterpart(fcinfo, may_concern_another_node); }

SPINDLE_SQL_FUNCTION(sd_nextval) {
  const Oid relid = PG_GETARG_OID(0);
  const bool needs_privilege = !is_for_identity(fcinfo);
  if (needs_privilege) check_builtin_privilege(fcinfo);
  const OpenRelation sequence{relid, AccessShareLock};
  if (!has_home_elsewhere(relid)) {
    const int64_t value = call([=] { return nextval_internal(relid, needs_privilege); });
    forget_remote_values(relid);
    note_draw(relid, value);
    PG_RETURN_INT64(value);
  }
  if (needs_privilege) require_privilege(relid, ACL_USAGE | ACL_UPDATE);
  require_writable("nextval()");
  PG_RETURN_INT64(draw_from_home(sequence.get()));
}

SPINDLE_SQL_FUNCTION(sd_currval) {
  check_builtin_privilege(fcinfo);
  PG_RETURN_INT64(current_value(PG_GETARG_OID(0)));
}

SPINDLE_SQL_FUNCTION(sd_lastval) {
  check_builtin_privilege(fcinfo);
  check_lastval_is_known();
  const int64_t local = call([=] { return DatumGetInt64(lastval(fcinfo)); });
  const auto sequence = remote_last_sequence(local);
  if (!sequence) PG_RETURN_INT64(local);
  if (call([&] { return get_rel_relkind(*sequence); }) != RELKIND_SEQUENCE) {
    throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "lastval is not yet defined in this session"};
  }
  PG_RETURN_INT64(current_value(*sequence));
}

SPINDLE_SQL_FUNCTION(sd_setval) {
  check_builtin_privilege(fcinfo);
  const Oid relid = PG_GETARG_OID(0);
  const bool is_called = PG_NARGS() < 3 || PG_GETARG_BOOL(2);
  const OpenRelation sequence{relid, AccessShareLock};
  if (has_home_elsewhere(relid)) {
    require_privilege(relid, ACL_UPDATE);
    require_writable("setval()");
    set_at_home(sequence.get(), PG_GETARG_INT64(1), is_called);
  } else {
    call([=] { DirectFunctionCall3(setval3_oid, PG_GETARG_DATUM(0), PG_GETARG_DATUM(1), BoolGetDatum(is_called)); });
    if (is_called) {
      forget_remote_values(relid);
      note_setval(relid, PG_GETARG_INT64(1));
    }
  }
  return PG_GETARG_DATUM(1);
}

// Whether a role without privileges gets an error or null varies by release, so PostgreSQL answers those.
SPINDLE_SQL_FUNCTION(sd_sequence_last_value) {
  check_builtin_privilege(fcinfo);
  const Oid relid = PG_GETARG_OID(0);
  const OpenRelation sequence{relid, AccessShareLock};
  if (!has_home_elsewhere(relid) || !has_privilege(relid, ACL_SELECT | ACL_USAGE)) {
    return call([=] { return pg_sequence_last_value(fcinfo); });
  }
  const core::Position position = read_from_home(sequence.get());
  if (!position.is_called) PG_RETURN_NULL();
  PG_RETURN_INT64(position.last_value);
}

// What pg_dump calls, from PostgreSQL 18 on.
SPINDLE_SQL_FUNCTION(sd_get_sequence_data) {
  check_builtin_privilege(fcinfo);
  const Oid relid = PG_GETARG_OID(0);
  if (!has_home_elsewhere(relid) || !has_privilege(relid, ACL_SELECT)) {
    return call([=] { return OidFunctionCall1(fmgr_internal_function("pg_get_sequence_data"), PG_GETARG_DATUM(0)); });
  }
  const OpenRelation sequence{relid, AccessShareLock};
  const core::Position position = read_from_home(sequence.get());
  std::array values{Int64GetDatum(position.last_value), BoolGetDatum(position.is_called)};
  std::array nulls{false, false};
  return call([&] {
    TupleDesc columns = nullptr;
    get_call_result_type(fcinfo, nullptr, &columns);
    return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values.data(), nulls.data()));
  });
}

}  // namespace spindle::pg
