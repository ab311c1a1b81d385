// Lets an expression's uncorrelated subqueries run inside a subtransaction.
//
// Their own executor nodes would keep pins that the subtransaction releases, and be left half run by a failure. So
// copies that begin and end inside it run in their place.
#pragma once

#include "pg/base/handles.hpp"

namespace spindle::pg {

class SubqueryCopies {
 public:
  // Of the subqueries that have not run yet.
  SubqueryCopies(Expr* expression, EState* executor);

  [[nodiscard]] bool any() const { return subqueries_ != NIL; }
  // Not if one of them shares state with the rest of the plan, or is being watched.
  [[nodiscard]] bool can_be_copied() const;
  // Within the subtransaction.
  void run(const std::function<void()>& evaluate);

 private:
  static bool collect(Node* node, void* self);

  EState* executor_;
  List* subqueries_ = NIL;
};

}  // namespace spindle::pg
