// The one boundary between PostgreSQL's errors, which jump, and ours, which unwind.
//
// Our functions throw Error. PostgreSQL enters them through entry(), and they call PostgreSQL through call().
// Catching an Error is not recovering from it: locks and pins stay held until the (sub)transaction aborts.
#pragma once

#include <tuple>
#include <type_traits>

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Everything that a client can learn of an error, so that it can cross to another site unchanged.
class Error : public std::exception {
 public:
  Error() = default;
  Error(int sqlstate, std::string message) : sqlstate_(sqlstate), message_(std::move(message)) {}
  explicit Error(const ErrorData& caught);

  // The exception being handled, whatever its type.
  static Error current();

  Error&& detail(std::string text) &&;
  Error&& hint(std::string text) &&;
  Error&& context(const std::string& line) &&;

  [[nodiscard]] int sqlstate() const { return sqlstate_; }
  [[nodiscard]] const std::string& detail_text() const { return detail_; }
  [[nodiscard]] const char* what() const noexcept override { return message_.c_str(); }

  // Hands the error to PostgreSQL's reporting. At level ERROR this jumps, so the object must not be a local.
  void report(int level) const;

  static auto fields(auto& self) {
    return std::tie(self.sqlstate_, self.message_, self.detail_, self.hint_, self.context_, self.schema_, self.table_,
                    self.column_, self.datatype_, self.constraint_);
  }

 private:
  int sqlstate_ = ERRCODE_INTERNAL_ERROR;
  std::string message_, detail_, hint_, context_;
  std::string schema_, table_, column_, datatype_, constraint_;

  // Known only of an error that this backend raised, whose context is already complete.
  std::optional<ErrorData> raised_here_;
  std::string internal_query_, log_detail_;
};

// 0A000, for what one server does and split tables cannot: `unsupported("TABLESAMPLE")`.
Error unsupported(std::string_view feature);

namespace detail {
void run_guarded(void (*body)(void*), void* argument);
void capture_current_exception() noexcept;
[[noreturn]] void raise_captured();
}  // namespace detail

// Runs code that can raise, and throws Error if it does. A raise skips the destructors of `body`'s own locals, so
// it holds none across a call into PostgreSQL.
template <class F>
auto call(F body) {
  using Result = std::invoke_result_t<F&>;
  if constexpr (std::is_void_v<Result>) {
    detail::run_guarded([](void* function) { (*static_cast<F*>(function))(); }, &body);
  } else {
    Result result{};
    call([&] { result = body(); });
    return result;
  }
}

// Wraps every hook, callback, SQL function and worker. Frames between here and PostgreSQL hold no destructors.
template <class F>
auto entry(F body) {
  try {
    return body();
  } catch (...) {
    detail::capture_current_exception();
  }
  detail::raise_captured();  // Outside the handler: jumping out of one strands the exception.
}

inline void check_for_interrupts() {
  if (INTERRUPTS_PENDING_CONDITION()) call([] { CHECK_FOR_INTERRUPTS(); });
}

}  // namespace spindle::pg

// Defines a function that the extension's script declares: `SPINDLE_SQL_FUNCTION(sd_settle) { ... }`.
#define SPINDLE_SQL_FUNCTION(name)                                       \
  static Datum name##_body(FunctionCallInfo fcinfo);                     \
  extern "C" {                                                           \
  _Pragma("GCC visibility push(default)") PG_FUNCTION_INFO_V1(name);     \
  Datum name(FunctionCallInfo fcinfo) {                                  \
    return spindle::pg::entry([fcinfo] { return name##_body(fcinfo); }); \
  }                                                                      \
  _Pragma("GCC visibility pop")                                          \
  }                                                                      \
  static Datum name##_body([[maybe_unused]] FunctionCallInfo fcinfo)
