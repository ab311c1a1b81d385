#include "link.hpp"

namespace spindle::core::simulation {
namespace {

constexpr Timestamp kTimeout = 2 * kPatience;

// One life of a site.
struct End {
  explicit End(Site& at) : site(at), boot(at.boot), was_up(at.up) {}
  [[nodiscard]] bool alive() const { return was_up && site.boot == boot; }

  Site& site;
  uint64_t boot;
  bool was_up;
};

}  // namespace

struct Link::Connection {
  using Ptr = std::shared_ptr<Connection>;

  Connection(World& in, Site& from, Site& to, TransactionId transaction)
      : world(in), origin(from), target(to), participant(in, to, transaction) {}

  [[nodiscard]] bool is_local() const { return &origin.site == &target.site; }

  Timestamp latency() {
    if (is_local()) return 0;
    return world.scheduler.between(20, world.scheduler.chance(world.weather.late) ? 2 * kTimeout : 300);
  }

  // `arrive` must keep the connection alive.
  void transmit(const End& from, const End& to, const std::function<void()>& arrive) {
    Scheduler& scheduler = world.scheduler;
    if (!is_local() && scheduler.chance(world.weather.lost)) return;
    do {
      scheduler.after(latency(), [&to, arrive, clock = from.site.read_clock()] {
        if (!to.alive()) return;
        to.site.observe(clock);
        arrive();
      });
    } while (!is_local() && scheduler.chance(world.weather.repeated));
  }

  static Task serve(Ptr self, size_t number, Request request, Repeats repeats) {
    while (!self->closed && (self->busy || self->served < number)) co_await self->world.scheduler.sleep(kMillisecond);
    if (self->closed || (self->served > number && repeats == Repeats::kHidden)) co_return;
    self->busy = true;
    Participant& participant = self->participant;
    try {
      co_await request(participant);
    } catch (const Failure&) {
      participant.answer.failed = true;
      participant.abort();
    }
    self->busy = false;
    self->served = std::max(self->served, number + 1);
    Answer answer = std::exchange(participant.answer, {});
    answer.wrote = participant.wrote();
    reply(self, number, answer);
  }

  static void reply(const Ptr& self, size_t number, const Answer& answer) {
    self->transmit(self->target, self->origin, [self, number, answer] {
      Exchange& exchange = self->exchanges[number];
      if (exchange.answers++ == 0) exchange.answer = answer;
      self->wrote = self->wrote || answer.wrote;
    });
  }

  static Task close(Ptr self) {
    self->closed = true;
    while (self->busy) co_await self->world.scheduler.sleep(kMillisecond);
    self->participant.abort();
  }

  World& world;
  End origin;
  End target;

  std::deque<Exchange> exchanges;
  bool wrote = false;
  bool hung_up = false;

  Participant participant;
  size_t served = 0;
  bool busy = false;
  bool closed = false;
};

Link::Link(World& world, Site& origin, Site& target, TransactionId transaction)
    : connection_(std::make_shared<Connection>(world, origin, target, transaction)) {}

const Exchange& Link::send(Request request, Repeats repeats) {
  Connection& connection = *connection_;
  const size_t number = connection.exchanges.size();
  if (!connection.hung_up) {
    connection.transmit(
        connection.origin, connection.target, [self = connection_, number, request = std::move(request), repeats] {
          self->world.scheduler.spawn(self->target.site.id, Connection::serve(self, number, request, repeats));
        });
  }
  return connection.exchanges.emplace_back();
}

Task Link::await(const Exchange& exchange) {
  Connection& connection = *connection_;
  Scheduler& scheduler = connection.world.scheduler;
  const Timestamp deadline = scheduler.now() + kTimeout;
  while (exchange.answers == 0) {
    if (!connection.target.alive() || (scheduler.now() > deadline && !connection.is_local())) hang_up();
    if (connection.hung_up) throw Failure{};
    co_await scheduler.sleep(scheduler.between(100, 900));
  }
  if (exchange.answer.failed) throw Failure{};
}

bool Link::wrote() const { return connection_->wrote; }

Participant& Link::participant() { return connection_->participant; }

void Link::hang_up() {
  if (std::exchange(connection_->hung_up, true)) return;
  connection_->world.scheduler.after(connection_->latency(), [self = connection_] {
    if (self->target.alive()) self->world.scheduler.spawn(self->target.site.id, Connection::close(self));
  });
}

}  // namespace spindle::core::simulation
