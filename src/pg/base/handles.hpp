// Thin C++ views of PostgreSQL's lists, memory contexts and resources.
#pragma once

#include "pg/base/error.hpp"

namespace spindle::pg {

// `for (RangeTblEntry* rte : each<RangeTblEntry>(query->rtable))`. Walks by index, since lappend can move cells.
template <class T>
class Each {
 public:
  struct Iterator {
    const List* list;
    int index;
    T* operator*() const { return static_cast<T*>(list_nth(list, index)); }
    void operator++() { ++index; }
    bool operator!=(std::default_sentinel_t) const { return index < list_length(list); }
  };
  explicit Each(const List* list) : list_(list) {}
  [[nodiscard]] Iterator begin() const { return {list_, 0}; }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

 private:
  const List* list_;
};

template <class T = Node>
Each<T> each(const List* list) {
  return Each<T>{list};
}

template <class T>
Node* as_node(T* node) {
  return reinterpret_cast<Node*>(node);
}

// `if (auto* var = NODE_AS(Var, expr))`: the node if it has that type, else null.
#define NODE_AS(Type, node) \
  ((node) != nullptr && IsA((node), Type) ? static_cast<Type*>(static_cast<void*>(node)) : nullptr)

template <class T>
T* copy_node(const T* node) {
  return static_cast<T*>(call([node] { return copyObjectImpl(node); }));
}

// Constructs an object whose destructor runs when the context is reset, as it is on abort. The destructor may
// free the C++ heap, and nothing that PostgreSQL knows of.
template <class T, class... Args>
T* make_in(MemoryContext context, Args&&... args) {
  auto* callback = static_cast<MemoryContextCallback*>(
      call([context] { return MemoryContextAlloc(context, sizeof(MemoryContextCallback)); }));
  auto* object = new T(std::forward<Args>(args)...);
  callback->func = [](void* doomed) { delete static_cast<T*>(doomed); };
  callback->arg = object;
  MemoryContextRegisterResetCallback(context, callback);
  return object;
}

// Runs `undo` when the scope ends, however it ends.
template <class F>
class Finally {
 public:
  explicit Finally(F undo) : undo_(std::move(undo)) {}
  Finally(const Finally&) = delete;
  Finally& operator=(const Finally&) = delete;
  ~Finally() { undo_(); }

 private:
  F undo_;
};

// Runs `release` when the scope ends normally. After an error, the abort releases what PostgreSQL tracks.
template <class F>
class OnSuccess {
 public:
  explicit OnSuccess(F release) : release_(std::move(release)) {}
  OnSuccess(const OnSuccess&) = delete;
  OnSuccess& operator=(const OnSuccess&) = delete;
  ~OnSuccess() {
    if (std::uncaught_exceptions() == exceptions_) release_();
  }

 private:
  F release_;
  int exceptions_ = std::uncaught_exceptions();
};

// Gives a variable another value for the length of a scope: `const Scoped in{CurrentMemoryContext, context};`
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::remove_cv_t<T> value) : variable_(variable), saved_(variable) { variable = value; }
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = saved_; }

 private:
  T& variable_;
  std::remove_cv_t<T> saved_;
};

// A memory context that lives and dies with a C++ object, whatever transactions do.
class OwnedContext {
 public:
  OwnedContext();
  OwnedContext(const OwnedContext&) = delete;
  OwnedContext& operator=(const OwnedContext&) = delete;
  ~OwnedContext() { MemoryContextDelete(context_); }
  [[nodiscard]] MemoryContext get() const { return context_; }

 private:
  MemoryContext context_;
};

// Closes without unlocking: the lock lasts the transaction.
class OpenRelation {
 public:
  OpenRelation(Oid relid, LOCKMODE lock);
  OpenRelation(const OpenRelation&) = delete;
  OpenRelation& operator=(const OpenRelation&) = delete;
  ~OpenRelation();
  [[nodiscard]] Relation get() const { return relation_; }
  Relation operator->() const { return relation_; }

 private:
  Relation relation_;
  int exceptions_ = std::uncaught_exceptions();
};

// Acts as another role, in a way that SET ROLE cannot leave.
class ActingAs {
 public:
  explicit ActingAs(Oid role, int restrictions = 0);
  static ActingAs superuser();
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs() { SetUserIdAndSecContext(user_, context_); }

 private:
  Oid user_ = InvalidOid;
  int context_ = 0;
};

// Changes settings for the length of a scope.
class SettingScope {
 public:
  SettingScope() = default;
  SettingScope(const SettingScope&) = delete;
  SettingScope& operator=(const SettingScope&) = delete;
  ~SettingScope() { AtEOXact_GUC(true, level_); }
  void set(const char* name, const char* value) const;

 private:
  int level_ = NewGUCNestLevel();
};

// The settings under which values and SQL are written as text, and read back, with the same meaning at every site.
class PortableText {
 public:
  PortableText();

 private:
  SettingScope settings_;
};

}  // namespace spindle::pg
