# shellcheck shell=bash
# ./dev lint and ./dev format.

# Each release of these tools has opinions of its own, so a known one is used wherever the distribution offers it.
# clang-tidy before 22 also analyses system headers, and takes twice as long.
readonly CLANG_FORMAT_RELEASE=14 CLANG_TIDY_RELEASE=22

# clang_tool NAME RELEASE: installs the tool and prints its command.
clang_tool() {
  local tool=$1-$2
  if has_apt && ! is_installed "$tool"; then
    update_package_lists
    apt-cache show "$tool" &>/dev/null || tool=$1
  fi
  need_packages "$tool"
  command -v "$tool" || command -v "$1"
}

cxx_files() { find src tests -name '*.cpp' -o -name '*.hpp' | sort; }

clang_format() {
  local tool
  tool=$(clang_tool clang-format $CLANG_FORMAT_RELEASE)
  xargs "$tool" "$@"
}

# The given C++ files, or all of them.
chosen_files() { if (($# > 0)); then printf '%s\n' "$@"; else cxx_files; fi; }

format() { chosen_files "$@" | clang_format -i; }

# The compiler cannot enforce this where PostgreSQL's headers are on the default include path.
check_core_is_free_of_postgres() {
  local allowed='"core/|"[a-z_]+\.hpp"|<[a-z_]+>|<(fmt|gtest|gmock|rapidcheck)[/.]'
  if grep -rsnE '^\s*#\s*include' src/core tests/core | grep -vE "include\s*($allowed)"; then
    fail "the core may include only itself, the C++ library and fmt"
  fi
}

# static_analysis BUILD_DIRECTORY JOBS [FILE...]
static_analysis() {
  local database=$1/lint parallel=$2 tool
  shift 2
  tool=$(clang_tool clang-tidy $CLANG_TIDY_RELEASE)
  # clang cannot read GCC's precompiled headers. Doing without also shows up a missing include.
  configure "$database" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DSPINDLE_SANITIZE=OFF
  cmake --build "$database" --target build.ninja >/dev/null
  # Without carets, clang does not print its count of the warnings that it ignored in system headers.
  chosen_files "$@" | sed -n '/\.cpp$/p' |
    xargs --no-run-if-empty -n 1 -P "$parallel" "$tool" -p "$database" --quiet --extra-arg=-fno-caret-diagnostics
}

# lint BUILD_DIRECTORY JOBS [FILE...]
lint() {
  need_build_packages
  need_packages shellcheck flake8 mypy python3-psycopg
  chosen_files "${@:3}" | clang_format --dry-run --Werror
  check_core_is_free_of_postgres
  shellcheck --external-sources dev .ci/run scripts/*.sh
  /usr/bin/python3 -m flake8
  /usr/bin/python3 -m mypy --strict --no-error-summary bench
  static_analysis "$@"
}
