#include "pg/base/error.hpp"

#include "core/base/wire.hpp"

namespace spindle::pg {
namespace {

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

char* field_of(const std::string& text) { return text.empty() ? nullptr : const_cast<char*>(text.c_str()); }

// Outlives the frames that a raise jumps over.
Error captured;

class HandlerScope {
 public:
  HandlerScope() = default;
  HandlerScope(const HandlerScope&) = delete;
  HandlerScope& operator=(const HandlerScope&) = delete;
  ~HandlerScope() {
    PG_exception_stack = handler_;
    error_context_stack = context_;
  }

 private:
  sigjmp_buf* handler_ = PG_exception_stack;
  ErrorContextCallback* context_ = error_context_stack;
};

bool survives(void (*body)(void*), void* argument) {
  const HandlerScope scope;
  sigjmp_buf handler;
  if (sigsetjmp(handler, 0) != 0) return false;
  PG_exception_stack = &handler;
  body(argument);
  return true;
}

}  // namespace

Error::Error(const ErrorData& caught)
    : sqlstate_(caught.sqlerrcode),
      message_(text_of(caught.message)),
      detail_(text_of(caught.detail)),
      hint_(text_of(caught.hint)),
      context_(text_of(caught.context)),
      schema_(text_of(caught.schema_name)),
      table_(text_of(caught.table_name)),
      column_(text_of(caught.column_name)),
      datatype_(text_of(caught.datatype_name)),
      constraint_(text_of(caught.constraint_name)),
      raised_here_(ErrorData{}),
      internal_query_(text_of(caught.internalquery)),
      log_detail_(text_of(caught.detail_log)) {
  raised_here_->output_to_server = caught.output_to_server;
  raised_here_->output_to_client = caught.output_to_client;
  raised_here_->cursorpos = caught.cursorpos;
  raised_here_->internalpos = caught.internalpos;
}

Error Error::current() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ERRCODE_OUT_OF_MEMORY, "out of memory"};
  } catch (const core::MalformedMessage& error) {
    return {ERRCODE_PROTOCOL_VIOLATION, error.what()};
  } catch (const std::exception& error) {
    return {ERRCODE_INTERNAL_ERROR, error.what()};
  }
}

Error&& Error::detail(std::string text) && {
  detail_ = std::move(text);
  return std::move(*this);
}

Error&& Error::hint(std::string text) && {
  hint_ = std::move(text);
  return std::move(*this);
}

Error&& Error::context(const std::string& line) && {
  context_ += context_.empty() ? line : "\n" + line;
  return std::move(*this);
}

void Error::report(int level) const {
  ErrorData data = raised_here_.value_or(ErrorData{});
  data.elevel = level;
  data.sqlerrcode = sqlstate_;
  data.filename = "spindle";
  data.message = field_of(message_);
  data.detail = field_of(detail_);
  data.detail_log = field_of(log_detail_);
  data.hint = field_of(hint_);
  data.context = field_of(context_);
  data.schema_name = field_of(schema_);
  data.table_name = field_of(table_);
  data.column_name = field_of(column_);
  data.datatype_name = field_of(datatype_);
  data.constraint_name = field_of(constraint_);
  data.internalquery = field_of(internal_query_);
  if (raised_here_ && level == ERROR) ReThrowError(&data);
  ThrowErrorData(&data);
}

Error unsupported(std::string_view feature) {
  return {ERRCODE_FEATURE_NOT_SUPPORTED,
          fmt::format("{} is not supported on a table with rows at other nodes", feature)};
}

void detail::run_guarded(void (*body)(void*), void* argument) {
  MemoryContext caller = CurrentMemoryContext;
  if (survives(body, argument)) return;
  MemoryContextSwitchTo(TopMemoryContext);
  ErrorData* caught = CopyErrorData();
  FlushErrorState();
  MemoryContextSwitchTo(caller);
  const std::unique_ptr<ErrorData, void (*)(ErrorData*)> owner{caught, FreeErrorData};
  throw Error{*caught};
}

void detail::capture_current_exception() noexcept { captured = Error::current(); }

void detail::raise_captured() {
  captured.report(ERROR);
  pg_unreachable();
}

}  // namespace spindle::pg
