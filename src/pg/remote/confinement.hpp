// Runs a user's routine as an origin would, over whole tables, but lets it reach no other node.
//
// In a participant the routine is a visitor: the session that called it, with all its state, is at another site.
#pragma once

#include "pg/base/handles.hpp"

namespace spindle::pg {

class Confinement {
 public:
  enum class Kind : uint8_t {
    kTrial,   // If the routine needs more than this node, it is rolled back and run at its origin.
    kStrict,  // That is an error.
  };

  explicit Confinement(Kind kind);

  // What a trial was refused, even if the routine caught the error.
  [[nodiscard]] const std::optional<std::string>& lacked() const { return lacked_; }

 private:
  friend bool is_on_trial();
  friend bool is_visitor();
  friend Error beyond_confinement(std::string_view deed);

  Kind kind_;
  bool visitor_;
  std::optional<std::string> lacked_;
  Scoped<Confinement*> current_;
  Scoped<bool> confined_, participant_, local_only_, propagate_ddl_;
};

bool is_confined();
bool is_on_trial();
bool is_visitor();

// To be thrown when the confined routine is about to `deed`: "use advisory locks".
Error beyond_confinement(std::string_view deed);

}  // namespace spindle::pg
