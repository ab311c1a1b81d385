#include "pg/remote/silence.hpp"

#include <array>
#include <atomic>

#include "pg/base/shared_memory.hpp"

namespace spindle::pg {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kRemembered{30};
constexpr size_t kSlots = 4096;

struct Silences {
  std::array<std::atomic<Clock::time_point>, kSlots> until;
  std::array<std::atomic<bool>, kSlots> suspected;
};
Shared<Silences> silences{"spindle silences"};

size_t slot_of(NodeId node) { return (MyDatabaseId * 67 + static_cast<uint32_t>(node)) % kSlots; }

std::atomic<Clock::time_point>& silent_until(NodeId node) { return silences->until[slot_of(node)]; }

}  // namespace

void note_silence(NodeId node) { silent_until(node) = Clock::now() + kRemembered; }

void note_sign_of_life(NodeId node) {
  if (auto& until = silent_until(node); until.load() != Clock::time_point{}) until = Clock::time_point{};
}

bool is_silent(NodeId node) { return silent_until(node).load() > Clock::now(); }

void suspect_silence(NodeId node) { silences->suspected[slot_of(node)] = true; }

bool take_suspicion(NodeId node) { return silences->suspected[slot_of(node)].exchange(false); }

Poll poll(const Service& service, std::span<const NodeId> nodes, std::string_view request, Stay stay) {
  Poll result;
  const auto attempt = [&](NodeId node, const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
      result.unreachable.emplace_back(node, error);
      result.unheard.push_back(node);
    }
  };
  std::vector<std::pair<NodeId, Reply>> asked;
  for (const NodeId node : nodes) {
    if (is_silent(node)) {
      result.unheard.push_back(node);
    } else {
      attempt(node, [&] { asked.emplace_back(node, service.send(node, request, stay)); });
    }
  }
  for (const auto& one : asked) attempt(one.first, [&] { result.replies.emplace_back(one.second.get()); });
  return result;
}

}  // namespace spindle::pg
