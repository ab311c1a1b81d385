// Work at a site that commits by itself, whatever becomes of the caller's transaction.
//
// A change of membership takes several transactions, in several databases. Each is a Step, which runs in a Session
// at some node and from there may call Services at the others.
#pragma once

#include "core/base/wire.hpp"
#include "pg/remote/connection.hpp"

namespace spindle::pg {

// A superuser's connection on which schema changes and queries concern that site alone.
class Session {
 public:
  explicit Session(Address address);
  // Null if the site, or the database, is not there.
  static std::unique_ptr<Session> try_open(Address address);

  TextRows query(const std::string& sql, const TextRow& parameters = {}) { return connection_.query(sql, parameters); }
  bool finds(const std::string& sql, const TextRow& parameters = {}) { return !query(sql, parameters).empty(); }
  [[nodiscard]] const Address& address() const { return connection_.address(); }

 private:
  Connection connection_;
};

class StepBase {
 public:
  StepBase(const StepBase&) = delete;
  StepBase& operator=(const StepBase&) = delete;

  static void dispatch(std::string_view name, core::Reader& request);

 protected:
  explicit StepBase(std::string_view name) noexcept;
  ~StepBase() = default;
  void send(Session& session, std::string_view request) const;

 private:
  virtual void perform(core::Reader& request) const = 0;

  std::string_view name_;
  const StepBase* next_;
};

// Declared at namespace scope: `const Step<std::string> kDrain{"drain", drain};`. Then `kDrain(session, name)`.
template <class... Arguments>
class Step final : StepBase {
 public:
  Step(std::string_view name, void (*function)(const Arguments&...)) noexcept : StepBase(name), function_(function) {}

  void operator()(Session& session, const Arguments&... arguments) const { send(session, core::encode(arguments...)); }

 private:
  void perform(core::Reader& request) const override {
    std::apply(function_, std::tuple<Arguments...>{request.get<Arguments>()...});
  }

  void (*function_)(const Arguments&...);
};

// A value that a query cannot return as NULL.
std::string field(const TextRow& row, size_t column);

// Runs what puts things back after a failure. If that fails as well, the first failure is the one to raise.
void try_to(const std::function<void()>& undo);

void warn(const Error& error);

}  // namespace spindle::pg
