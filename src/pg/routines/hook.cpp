#include "pg/routines/hook.hpp"

#include "pg/remote/caller_settings.hpp"
#include "pg/remote/confinement.hpp"
#include "pg/remote/service.hpp"
#include "pg/remote/setting_hooks.hpp"
#include "pg/routines/oversight.hpp"
#include "pg/routines/sending.hpp"
#include "pg/write/writes.hpp"

extern "C" {
#include "catalog/pg_proc.h"
}

namespace spindle::pg {
namespace {

constexpr const char* kKeySetting = "sd.key";
constexpr const char* kNodeSetting = "sd.node";

needs_fmgr_hook_type next_needs_hook = nullptr;
fmgr_hook_type next_function_hook = nullptr;

char* key_setting = nullptr;
char* node_setting = nullptr;
PGFunction diverted = nullptr;

bool is_procedure(Oid routine) { return get_func_prokind(routine) == PROKIND_PROCEDURE; }

// A setting's value may also be that of an outer routine.
bool declares(Oid routine, const char* setting) { return std::ranges::count(set_clauses_of(routine), setting) > 0; }

NodeId named_node() {
  const auto nodes = node_entries();
  const auto node = std::ranges::find(nodes, std::string_view{node_setting}, &NodeEntry::name);
  if (node != nodes.end()) return node->id;
  throw Error{ERRCODE_UNDEFINED_OBJECT, fmt::format("node \"{}\" does not exist", node_setting)}.hint(
      "sd.node must name a node of this database.");
}

Datum run_confined_here(PGFunction body, FunctionCallInfo fcinfo) {
  if (auto* context = NODE_AS(CallContext, fcinfo->context)) context->atomic = true;
  finish_writes();
  const Confinement confinement{Confinement::Kind::kStrict};
  const PassingSettings passing;
  return call([=] { return body(fcinfo); });
}

// Empty if the routine is to run as any other.
std::optional<Datum> run_as_declared(PGFunction body, FunctionCallInfo fcinfo) {
  const Oid routine = fcinfo->flinfo->fn_oid;
  if (!is_scalable_database()) return std::nullopt;
  if (*node_setting != '\0' && (NODE_AS(CallContext, fcinfo->context) != nullptr || declares(routine, kNodeSetting))) {
    const NodeId node = named_node();
    if (node != this_node()) return run_at_node(node, fcinfo);
    if (is_on_trial()) throw beyond_confinement("call a routine that names a node");
    return is_confined() || is_participant() ? std::nullopt : std::optional{run_confined_here(body, fcinfo)};
  }
  if (*key_setting == '\0' || is_confined() || !declares(routine, kKeySetting)) return std::nullopt;
  return run_at_key(KeyDeclaration::parse(key_setting).value(), fcinfo);
}

Datum divert(FunctionCallInfo fcinfo) {
  const PGFunction body = fcinfo->flinfo->fn_addr = diverted;
  const std::optional<Datum> result = entry([=] { return run_as_declared(body, fcinfo); });
  return result ? *result : body(fcinfo);
}

// PostgreSQL has applied the SET clauses, and calls fn_addr next.
void on_function(FmgrHookEventType event, FmgrInfo* function, Datum* state) {
  if (next_function_hook != nullptr) next_function_hook(event, function, state);
  if (event == FHET_START && (*key_setting != '\0' || *node_setting != '\0')) {
    diverted = std::exchange(function->fn_addr, divert);
  }
}

bool needs_hook(Oid routine) {
  return (*node_setting != '\0' && is_procedure(routine)) || (next_needs_hook != nullptr && next_needs_hook(routine));
}

bool check_key(char** value, void** /*extra*/, GucSource /*source*/) {
  if (**value == '\0' || entry([=] { return KeyDeclaration::parse(*value).has_value(); })) return true;
  GUC_check_errhint("Name a table and the parameters that hold its key, as in 'account(payer)'.");
  return false;
}

}  // namespace

void install_routines() {
  call([] {
    DefineCustomStringVariable(kKeySetting, "In a routine's SET clause: the key at whose node it runs.", nullptr,
                               &key_setting, "", PGC_USERSET, GUC_NOT_IN_SAMPLE, check_key, nullptr, nullptr);
    DefineCustomStringVariable(kNodeSetting, "The node at which procedures run, without access to any other.", nullptr,
                               &node_setting, "", PGC_USERSET, GUC_NOT_IN_SAMPLE, nullptr, nullptr, nullptr);
  });
  next_needs_hook = std::exchange(needs_fmgr_hook, needs_hook);
  next_function_hook = std::exchange(fmgr_hook, on_function);
  install_oversight();
  install_routine_commits();
}

}  // namespace spindle::pg
