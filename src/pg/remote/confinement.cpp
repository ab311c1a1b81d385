#include "pg/remote/confinement.hpp"

#include "pg/base/settings.hpp"
#include "pg/catalog/nodes.hpp"

namespace spindle::pg {
namespace {

Confinement* current = nullptr;

}  // namespace

Confinement::Confinement(Kind kind)
    : kind_(kind),
      visitor_(settings.participant),
      current_(current, this),
      confined_(settings.confined, true),
      participant_(settings.participant, false),
      local_only_(settings.local_only, settings.local_only && !visitor_),
      propagate_ddl_(settings.propagate_ddl, settings.propagate_ddl || visitor_) {}

bool is_confined() { return current != nullptr; }

bool is_on_trial() { return is_confined() && current->kind_ == Confinement::Kind::kTrial; }

bool is_visitor() { return is_confined() && current->visitor_; }

Error beyond_confinement(std::string_view deed) {
  std::string message =
      fmt::format(R"(a routine that runs at node "{}" cannot {})", node_entry(this_node()).name, deed);
  if (!is_on_trial()) {
    return Error{ERRCODE_FEATURE_NOT_SUPPORTED, std::move(message)}.hint(
        "Do that in its caller, or leave sd.node unset.");
  }
  if (!current->lacked_) current->lacked_ = deed;
  return {ERRCODE_QUERY_CANCELED, std::move(message)};  // EXCEPTION WHEN OTHERS lets it pass.
}

}  // namespace spindle::pg
