#include "pg/growth/move_log.hpp"

#include "core/base/wire.hpp"

namespace spindle::pg {
namespace {

constexpr int kFinishedMovesKept = 100;

std::string text_of(core::TableId table) { return std::to_string(static_cast<int64_t>(table)); }

std::string to_hex(const core::Move& move) {
  const std::string bytes = core::encode(move);
  std::string hex(bytes.size() * 2, '\0');
  hex_encode(bytes.data(), bytes.size(), hex.data());
  return hex;
}

core::Move from_hex(const std::string& hex) {
  std::string bytes(hex.size() / 2, '\0');
  hex_decode(hex.data(), hex.size(), bytes.data());
  return core::decode<core::Move>(bytes);
}

std::vector<LoggedMove> read_moves(core::TableId table, std::string_view condition, std::string_view limit) {
  const std::string sql = fmt::format(
      "SELECT version, step, encode(move, 'hex'), moved, started, finished FROM sd.move_entry "
      "WHERE table_id = $1::bigint AND {} ORDER BY version, step LIMIT {}",
      condition, limit);
  std::vector<LoggedMove> moves;
  for (const TextRow& row : run_sql_as_site(sql, {text_of(table)})) {
    moves.push_back({std::stoull(*row[0]), std::stoi(*row[1]), from_hex(*row[2]), std::stoll(*row[3]), row[4], row[5]});
  }
  return moves;
}

}  // namespace

void log_plan(const core::Placement& placement, std::span<const core::Move> moves) {
  run_sql_as_site(
      "DELETE FROM sd.move_entry WHERE ctid = ANY (ARRAY(SELECT ctid FROM sd.move_entry WHERE table_id = $1::bigint "
      "ORDER BY version DESC, step DESC OFFSET $2::int))",
      {text_of(placement.table), std::to_string(kFinishedMovesKept)});
  for (int step = 0; const core::Move& move : moves) {
    run_sql_as_site(
        "INSERT INTO sd.move_entry VALUES ($1::bigint, $2::bigint, $3::int, decode($4, 'hex'))",
        {text_of(placement.table), std::to_string(placement.version), std::to_string(step++), to_hex(move)});
  }
}

void log_progress(core::TableId table, const LoggedMove& move, bool finished) {
  run_sql_as_site(
      "UPDATE sd.move_entry SET moved = $4::bigint, started = coalesce(started, now()), "
      "finished = CASE WHEN $5::boolean THEN clock_timestamp() END "
      "WHERE (table_id, version, step) = ($1::bigint, $2::bigint, $3::int)",
      {text_of(table), std::to_string(move.version), std::to_string(move.step), std::to_string(move.moved),
       finished ? "t" : "f"});
}

void abandon_plan(core::TableId table) {
  run_sql_as_site("DELETE FROM sd.move_entry WHERE table_id = $1::bigint AND finished IS NULL", {text_of(table)});
}

std::optional<LoggedMove> next_move(core::TableId table) {
  auto moves = read_moves(table, "finished IS NULL", "1");
  return moves.empty() ? std::nullopt : std::optional{std::move(moves.front())};
}

std::vector<LoggedMove> logged_moves(core::TableId table) { return read_moves(table, "true", "ALL"); }

void keep_moves_of(const std::function<bool(core::TableId)>& is_at_home) {
  for (const TextRow& row : run_sql_as_site("SELECT DISTINCT table_id FROM sd.move_entry")) {
    if (is_at_home(static_cast<core::TableId>(std::stoll(*row[0])))) continue;
    run_sql_as_site("DELETE FROM sd.move_entry WHERE table_id = $1::bigint", row);
  }
}

}  // namespace spindle::pg
