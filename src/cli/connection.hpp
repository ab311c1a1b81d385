#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct pg_conn;

namespace spindle::cli {

// A query's answer as text. NULL is empty.
struct Table {
  using Row = std::vector<std::string>;
  Row header;
  std::vector<Row> rows;
};

// A libpq connection in autocommit mode. Failures throw, with the server's message.
class Connection {
 public:
  // A timeout of zero lets statements take as long as they need.
  explicit Connection(const std::string& url, std::chrono::seconds statement_timeout = {});

  Table query(const std::string& sql, const std::vector<std::string>& parameters = {}) const;
  bool finds(const std::string& sql, const std::vector<std::string>& parameters) const {
    return !query(sql, parameters).rows.empty();
  }

 private:
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

enum class Readiness : uint8_t { kServing, kRefusing, kSilent };

// A server refuses while it starts, recovers or shuts down.
Readiness ping(const std::string& url);

}  // namespace spindle::cli
