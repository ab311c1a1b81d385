# shellcheck shell=bash
# System packages for ./dev, by their Debian names.

fail() {
  echo "dev: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    fail "sudo is missing, so run this as root first: $*"
  fi
}

has_apt() { command -v apt-get >/dev/null; }

is_installed() { [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# Two commands of ./dev may run at once, and apt does not wait for the lock on its lists.
apt_get() {
  as_root flock "${BASH_SOURCE[0]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2
}

# One unreachable source need not stop us: the installation says what it cannot find.
update_package_lists() { apt_get update || true; }

# Installs those of the packages that are missing. Without apt it can only list them.
need_packages() {
  if ! has_apt; then
    echo "dev: this system has no apt; make sure that it has its equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "dev: installing ${missing[*]}" >&2
  update_package_lists
  apt_get install --yes --no-install-recommends "${missing[@]}"
}

need_build_packages() {
  need_packages g++ cmake ninja-build ccache libcli11-dev libfmt-dev nlohmann-json3-dev \
    libgtest-dev libgmock-dev librapidcheck-dev
  [[ -z ${PG_CONFIG:-} ]] || return 0
  need_packages postgresql libpq-dev libkrb5-dev libssl-dev
  # Debian's pg_config describes the newest server headers present, so fetch those of the newest server.
  local major=
  if has_apt; then
    major=$(find /usr/lib/postgresql -path '*/bin/postgres' | cut -d/ -f5 | sort -n | tail -1)
  fi
  need_packages "postgresql-server-dev${major:+-$major}"
}
