// What the launcher and its workers have in common as background processes.
#pragma once

#include "pg/base/postgres.hpp"

extern "C" {
#include "postmaster/bgworker.h"
}

namespace spindle::pg {

// A process that runs the library's function `main`, and is not restarted.
BackgroundWorker describe_process(const std::string& name, const char* main);

// Sets up signals and connects as a superuser. Without a database, only shared catalogs can be read.
void begin_process(Oid database);

// Waits for the latch, then heeds shutdown and a changed configuration.
void rest(std::chrono::milliseconds at_most);

}  // namespace spindle::pg

// Defines a process's main function, which the postmaster finds by name.
#define SPINDLE_PROCESS_MAIN(name)                                              \
  static void name##_body(Datum argument);                                      \
  extern "C" __attribute__((visibility("default"))) void name(Datum argument) { \
    spindle::pg::entry([argument] { name##_body(argument); });                  \
  }                                                                             \
  static void name##_body([[maybe_unused]] Datum argument)
