#include "pg/txn/exports.hpp"

#include <fstream>

#include "pg/base/error.hpp"
#include "pg/base/shared_memory.hpp"

extern "C" {
#include "storage/procarray.h"
}

namespace spindle::pg {
namespace {

PerBackend<std::atomic<Timestamp>> offered_times{"spindle transaction times"};

// Zero if there is no such snapshot.
int exporter_pid(std::string_view id) {
  if (id.find_first_not_of("0123456789ABCDEF-") != std::string_view::npos) return 0;
  std::ifstream file{fmt::format("pg_snapshots/{}", id)};
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("pid:")) return std::stoi(line.substr(4));
  }
  return 0;
}

}  // namespace

void offer_time(std::optional<Timestamp> time) { *offered_times.of(*MyProc) = time.value_or(0); }

std::optional<Timestamp> exported_time(const char* snapshot_id) {
  const int pid = exporter_pid(snapshot_id);
  const PGPROC* exporter = call([=] { return BackendPidGetProc(pid); });
  const Timestamp time = exporter != nullptr ? offered_times.of(*exporter)->load() : 0;
  return time != 0 ? std::optional{time} : std::nullopt;
}

}  // namespace spindle::pg
