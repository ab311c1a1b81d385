#include "pg/remote/caller_settings.hpp"

#include <array>
#include <set>

#include "core/base/wire.hpp"
#include "pg/compat.hpp"

extern "C" {
#include "catalog/pg_authid.h"
}

namespace spindle::pg {
namespace {

constexpr std::array kAlwaysCarried{"search_path",   "timezone",     "datestyle",
                                    "intervalstyle", "lock_timeout", "work_mem"};

// The beginnings of the names that concern the client's connection, the transaction's course, or one machine.
constexpr auto kNeverCarried =
    std::to_array<std::string_view>({"client_", "default_tablespace", "default_transaction_", "dynamic_library_path",
                                     "exit_on_error", "extension_control_path", "idle_", "max_stack_depth", "sd.",
                                     "statement_timeout", "tcp_", "temp_buffers", "temp_tablespaces", "transaction_"});

// These two go by the roles' present names.
constexpr std::string_view kSessionUser = "session_authorization";
constexpr std::string_view kRole = "role";

struct Carried {
  std::string name;
  std::string value;
  // A custom setting is anyone's to set, until a module defines it. One that the participant has loaded may have.
  bool authorized = true;

  static auto fields(auto& self) { return std::tie(self.name, self.value, self.authorized); }
};

struct Watched {
  const config_generic* definition;  // Null for a custom setting, whose record is freed when a module defines it.
  std::string bytes;
};

struct Watch {
  bool begun = false;
  std::map<std::string, Watched> settings;
  std::set<std::string, std::less<>> named;  // As they were spelled, and whether carried or not.
  std::pair<Oid, Oid> roles;
  CallerSettings encoded;
};
auto& watch = *new Watch;

bool is_custom(const config_generic& setting) { return (setting.flags & GUC_CUSTOM_PLACEHOLDER) != 0; }

bool is_settable(const config_generic& setting) { return setting.context >= PGC_SUSET; }

bool is_carried(const config_generic& setting, std::string_view name) {
  if (!is_settable(setting) || name == kSessionUser || name == kRole || name == "seed") return false;
  const bool has_prefix = name.find('.') != std::string_view::npos && !name.starts_with("sd.");
  return has_prefix || std::ranges::none_of(kNeverCarried, [=](auto start) { return name.starts_with(start); });
}

std::string lower_case(std::string name) {
  for (char& letter : name) letter = static_cast<char>(pg_ascii_tolower(letter));
  return name;
}

void add(const config_generic& setting) {
  const std::string name = lower_case(setting.name);
  if (!is_carried(setting, name)) return;
  if (watch.settings.try_emplace(name, Watched{is_custom(setting) ? nullptr : &setting, {}}).second) {
    watch.encoded.reset();
  }
}

void begin_watch() {
  for (const config_generic* setting : call(compat::all_settings)) {
    const bool is_the_servers = setting->source < PGC_S_GLOBAL || setting->source == PGC_S_OVERRIDE;
    if (is_custom(*setting) || !is_the_servers) add(*setting);
  }
  for (const char* name : kAlwaysCarried) add(*compat::find_setting(name));
  watch.begun = true;
}

std::string_view or_empty(const char* text) { return text != nullptr ? text : ""; }

template <class Setting>
std::string_view variable_of(const config_generic* setting) {
  const auto* variable = reinterpret_cast<const Setting*>(setting)->variable;
  return {reinterpret_cast<const char*>(variable), sizeof *variable};
}

std::string_view text_value(const std::string& name) { return or_empty(GetConfigOption(name.c_str(), true, false)); }

std::string_view present_bytes(const std::string& name, const config_generic* setting) {
  if (setting == nullptr) return text_value(name);
  switch (setting->vartype) {
    case PGC_BOOL:
      return variable_of<config_bool>(setting);
    case PGC_INT:
      return variable_of<config_int>(setting);
    case PGC_REAL:
      return variable_of<config_real>(setting);
    case PGC_ENUM:
      return variable_of<config_enum>(setting);
    default:
      return or_empty(*reinterpret_cast<const config_string*>(setting)->variable);
  }
}

// A role can be dropped under a session.
std::string name_of_role(Oid role) {
  return call([=] {
    const char* name = GetUserNameFromId(role, true);
    return name != nullptr ? name : GetUserNameFromId(GetUserId(), false);
  });
}

std::string encode_settings() {
  const auto [session_user, role] = watch.roles;
  std::vector<Carried> carried{{std::string{kSessionUser}, name_of_role(session_user)},
                               {std::string{kRole}, role != InvalidOid ? name_of_role(role) : "none"}};
  for (const auto& [name, watched] : watch.settings) {
    const config_generic* setting = watched.definition ? watched.definition : compat::find_setting(name.c_str());
    if (setting == nullptr || !is_settable(*setting)) continue;
    carried.push_back({name, std::string{text_value(name)}, !is_custom(*setting) || setting->scontext == PGC_SUSET});
  }
  return core::encode(carried);
}

// PGC_S_OVERRIDE makes the value the default, which no rollback takes back.
void adopt(const Carried& setting) {
  // SET ROLE may since have been forbidden. The role that counts comes with each call.
  const bool may_fail = !setting.authorized || setting.name == kRole;
  call([&] {
    set_config_option_ext(setting.name.c_str(), setting.value.c_str(), setting.authorized ? PGC_SUSET : PGC_USERSET,
                          PGC_S_OVERRIDE, setting.authorized ? BOOTSTRAP_SUPERUSERID : InvalidOid, GUC_ACTION_SET, true,
                          may_fail ? DEBUG1 : ERROR, false);
  });
}

}  // namespace

void watch_setting(const char* name) {
  if (watch.named.contains(name)) return;
  if (const config_generic* setting = compat::find_setting(name)) {
    add(*setting);
    watch.named.emplace(name);
  }
}

CallerSettings caller_settings() {
  if (!watch.begun) begin_watch();
  const std::pair roles{GetSessionUserId(), GetCurrentRoleId()};
  if (std::exchange(watch.roles, roles) != roles) watch.encoded.reset();
  for (auto& [name, watched] : watch.settings) {
    if (const std::string_view bytes = present_bytes(name, watched.definition); bytes != watched.bytes) {
      watched.bytes = bytes;
      watch.encoded.reset();
    }
  }
  if (!watch.encoded) watch.encoded = std::make_shared<const std::string>(encode_settings());
  return watch.encoded;
}

void AdoptedSettings::apply() {
  if (due_.empty()) return;
  // Between calls it is the site that acts, and so owns what it prepares.
  const Finally stay_the_site{[site = GetUserId()] { SetUserIdAndSecContext(site, 0); }};
  for (const Carried& setting : core::decode<std::vector<Carried>>(due_)) {
    if (const auto known = values_.find(setting.name); known != values_.end() && known->second == setting.value)
      continue;
    if (setting.name == kSessionUser) values_.erase(std::string{kRole});
    adopt(setting);
    values_[setting.name] = setting.value;
  }
  due_.clear();
}

}  // namespace spindle::pg
