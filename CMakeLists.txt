cmake_minimum_required(VERSION 3.22)
set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O2 -g1" CACHE STRING "Optimised, with enough debug information for a backtrace")
set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Debug, Release or RelWithDebInfo")
project(spindle VERSION 0.1 LANGUAGES CXX)

include(cmake/Compiler.cmake)
include(cmake/PostgreSQL.cmake)
include(cmake/Components.cmake)

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# The program finds the extension relative to itself, so a build directory works wherever it is.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(extension_dir ${PROJECT_BINARY_DIR}/lib/spindle)

# The core gets no PostgreSQL include path and links none of its code.
add_library(spindle_core STATIC)
add_component(spindle_core src/core)
target_link_libraries(spindle_core PUBLIC fmt::fmt)

add_library(spindle_extension MODULE)
add_component(spindle_extension src/pg)
precompile_common_headers(spindle_extension)
target_link_libraries(spindle_extension PRIVATE spindle_core PostgreSQL::server PostgreSQL::libpq)
set_target_properties(spindle_extension PROPERTIES PREFIX "" OUTPUT_NAME spindle LIBRARY_OUTPUT_DIRECTORY ${extension_dir})
add_extension_script(${extension_dir})

add_executable(spindle)
add_component(spindle src/cli)
target_link_libraries(spindle PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PostgreSQL::libpq)
target_compile_definitions(spindle PRIVATE
  SPINDLE_VERSION="${PROJECT_VERSION}"
  SPINDLE_PG_MAJOR=${PG_MAJOR}
  SPINDLE_PG_BINDIR="${PG_BINDIR}"
  SPINDLE_PG_SHAREDIR="${PG_SHAREDIR}"
  SPINDLE_PG_PKGLIBDIR="${PG_PKGLIBDIR}")
# The program spends its time waiting for servers; optimising it would only slow the build.
target_compile_options(spindle PRIVATE -O0)

option(SPINDLE_TESTS "Provide the core_tests target" ON)
option(SPINDLE_SANITIZE "Build core_tests, and the core in it, under ASan and UBSan" ON)
if(SPINDLE_TESTS)
  find_package(GTest REQUIRED)
  find_package(rapidcheck REQUIRED)
  add_executable(core_tests EXCLUDE_FROM_ALL)
  add_component(core_tests tests/core)
  precompile_common_headers(core_tests <gmock/gmock.h> <gtest/gtest.h> <rapidcheck.h>)
  target_include_directories(core_tests PRIVATE tests)
  target_compile_options(core_tests PRIVATE -O0)
  target_link_libraries(core_tests PRIVATE fmt::fmt GTest::gmock GTest::gtest_main rapidcheck)
  if(SPINDLE_SANITIZE)
    # A copy of its own, since a stock server cannot load a sanitized core.
    add_component(core_tests src/core)
    target_compile_options(core_tests PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all)
    # Some kernels load a position-independent program where older releases of ASan keep their heap.
    target_link_options(core_tests PRIVATE -fsanitize=address,undefined -no-pie)
  else()
    target_link_libraries(core_tests PRIVATE spindle_core)
  endif()
endif()
