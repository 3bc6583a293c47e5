# shellcheck shell=bash disable=SC2034
# What every script starts with. The variables here are for the files that source it.
set -euo pipefail
shopt -s nullglob inherit_errexit

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
builds=$(realpath -m "${TALLYHO_BUILDS:-$root/build-dev}")
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/tallyho")
cd "$root"

case $(uname -m) in
aarch64) host_arch=arm64 other_arch=amd64 ;;
*) host_arch=amd64 other_arch=arm64 ;;
esac

# The GNU names of Debian's architectures.
declare -A processor=([amd64]=x86_64 [arm64]=aarch64)

# Not under $TMPDIR, which may be closed to the users that apt and the tests drop to.
scratch=$(mktemp -d /tmp/tallyho-dev.XXXXXX)
chmod 755 "$scratch"
trap 'rm -rf "$scratch"' EXIT

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 125
}

have() {
    command -v "$1" >/dev/null
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    printf '%s\n' "$output" >&2
    return 1
}

# Lists the project's C and C++ files, each ended by a NUL. It works without git, as in a tarball.
c_files() {
    find include src tool translator bindings examples tests benchmarks -type f \
        -regex '.*\.\(c\|cpp\|h\)' -print0
}

source scripts/lib/packages.sh
source scripts/lib/sysroot.sh
source scripts/lib/build.sh
