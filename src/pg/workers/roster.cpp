#include "pg/workers/roster.hpp"

#include <array>

#include "pg/base/error.hpp"
#include "pg/base/shared_memory.hpp"

extern "C" {
#include "catalog/pg_extension.h"
#include "storage/ipc.h"
}

namespace spindle::pg::roster {
namespace {

struct Post {
  Latch* worker = nullptr;
  bool woken = false;
};

struct Crew {
  Oid database = InvalidOid;
  std::array<Post, kMaxJobs> posts;
};

struct Roster {
  Latch* launcher = nullptr;
  std::array<Crew, kMaxDatabases> crews;
};

const Shared<Roster> shared{"spindle workers"};

Crew* crew_of(Oid database) {
  auto* crew = std::ranges::find(shared->crews, database, &Crew::database);
  return crew != shared->crews.end() ? crew : nullptr;
}

void ring(Latch* latch) {
  if (latch != nullptr) SetLatch(latch);
}

void sign_off(int /*code*/, Datum /*argument*/) {
  const LockHeld held{shared.lock(), LW_EXCLUSIVE};
  if (shared->launcher == MyLatch) shared->launcher = nullptr;
  for (Crew& crew : shared->crews) {
    for (Post& post : crew.posts) {
      if (post.worker == MyLatch) post.worker = nullptr;
    }
  }
  ring(shared->launcher);
}

}  // namespace

std::vector<Oid> databases() {
  std::vector<Oid> enrolled;
  const LockHeld held{shared.lock(), LW_SHARED};
  for (const Crew& crew : shared->crews) {
    if (crew.database != InvalidOid) enrolled.push_back(crew.database);
  }
  return enrolled;
}

void enrol() {
  const LockHeld held{shared.lock(), LW_EXCLUSIVE};
  if (crew_of(MyDatabaseId) != nullptr) return;
  Crew* vacant = crew_of(InvalidOid);
  if (vacant == nullptr) {
    throw Error{ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                fmt::format("a node can have at most {} scalable databases", kMaxDatabases)};
  }
  vacant->database = MyDatabaseId;
  ring(shared->launcher);
}

void strike(Oid database) {
  const LockHeld held{shared.lock(), LW_EXCLUSIVE};
  if (Crew* crew = crew_of(database)) {
    for (const Post& post : crew->posts) ring(post.worker);
    *crew = {};
    ring(shared->launcher);
  }
}

void lock_enrolment(LOCKMODE mode) {
  call([mode] { LockDatabaseObject(ExtensionRelationId, InvalidOid, 0, mode); });
}

void report_as_launcher() {
  call([] { before_shmem_exit(sign_off, 0); });
  const LockHeld held{shared.lock(), LW_EXCLUSIVE};
  shared->launcher = MyLatch;
}

bool take_post(size_t job) {
  call([] { before_shmem_exit(sign_off, 0); });
  const LockHeld held{shared.lock(), LW_EXCLUSIVE};
  Crew* crew = crew_of(MyDatabaseId);
  if (crew == nullptr || crew->posts.at(job).worker != nullptr) return false;
  crew->posts.at(job).worker = MyLatch;
  return true;
}

Latch* worker_at(Oid database, size_t job) {
  const LockHeld held{shared.lock(), LW_SHARED};
  const Crew* crew = crew_of(database);
  return crew != nullptr ? crew->posts.at(job).worker : nullptr;
}

void wake(size_t job) {
  const LockHeld held{shared.lock(), LW_EXCLUSIVE};
  if (Crew* crew = crew_of(MyDatabaseId)) {
    Post& post = crew->posts.at(job);
    if (!std::exchange(post.woken, true)) ring(post.worker);
  }
}

bool take_wake(size_t job) {
  const LockHeld held{shared.lock(), LW_EXCLUSIVE};
  Crew* crew = crew_of(MyDatabaseId);
  return crew != nullptr && std::exchange(crew->posts.at(job).woken, false);
}

}  // namespace spindle::pg::roster
