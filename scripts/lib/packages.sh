# shellcheck shell=bash disable=SC2034,SC2154
# The packages that each job needs, by their Debian names.

os_release() (
    # shellcheck source=/dev/null
    source /etc/os-release
    echo "${!1:-}"
)

uses_apt() {
    have apt-get && have dpkg-query
}

is_ubuntu() {
    [[ -n $(os_release UBUNTU_CODENAME) ]]
}

installed_packages() {
    dpkg-query --show --showformat '${db:Status-Abbrev} ${Package}\n' | awk '$1 == "ii" { print $2 }'
}

# Installs those of the given packages that are missing. Without apt it can only name them.
need() {
    if ! uses_apt; then
        say "This needs your distribution's counterparts of: $*"
        return
    fi

    local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    mapfile -t missing < <(printf '%s\n' "$@" | sort -u | grep -vxFf <(installed_packages))
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        have sudo || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "Installing ${missing[*]}"
    "${apt[@]}" update >&2 || say "Some package sources failed; going on with the rest"
    quietly "${apt[@]}" -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends \
        "${missing[@]}" </dev/null || die "could not install ${missing[*]}"
}

build_packages=(gcc libc6-dev cmake ninja-build libyajl-dev libpfm4-dev libdw-dev libiberty-dev
    zlib1g-dev libhwloc-dev)
[[ $host_arch != arm64 ]] || build_packages+=(libcapstone-dev)
# The translator's decoder. Ubuntu has version 4 from 24.04 on; without it there is no translator.
if [[ $host_arch == amd64 && $(os_release VERSION_ID) != 2[02].04 ]]; then
    build_packages+=(libzydis-dev)
fi
test_packages=("${build_packages[@]}" g++ libcmocka-dev libjansson-dev binutils util-linux dwz lld
    xz-utils jq hyperfine python3-dev)
# The two packages that provide this command conflict in some releases.
have pkg-config || test_packages+=(pkgconf)

# A Rust or a Node.js that came by another way will do.
rust_packages=() node_packages=()
have rustc || rust_packages=(rustc)
have node || node_packages=(nodejs)

# For building a Debian package.
deb_packages=(dpkg-dev file)

# For reading the docs, and for the tools that their examples use.
docs_packages=(python3-markdown-it python3-yaml python3-jsonschema jq make)

stage_packages=("${test_packages[@]}" "${deb_packages[@]}" "${docs_packages[@]}"
    gfortran openmpi-bin libopenmpi-dev default-jdk-headless
    # For `tallyho blas`. Tests and benchmarks name the library that they want, so it does not
    # matter which of these becomes the system's libblas.
    libblas-test libblas64-test liblapack3 libopenblas0-pthread libblis4-serial python3-numpy
    # These open the profiles and the Markdown that `report` writes.
    golang-go valgrind cmark-gfm
    # For trying FetchContent and the completions as users would.
    git clang bash-completion zsh fish bsdutils)
# For the HTML page. Ubuntu has these only as snaps.
is_ubuntu || stage_packages+=(chromium firefox-esr)
# Programs for the translator to run.
[[ $host_arch != amd64 ]] ||
    stage_packages+=(musl-tools luajit ruby libjemalloc-dev libmimalloc-dev
        "${node_packages[@]}" "${rust_packages[@]}")
# Clients for `tallyho pmu`. Ubuntu's perf is tied to its kernel.
if [[ $host_arch == amd64 ]] && ! is_ubuntu; then
    stage_packages+=(linux-perf papi-tools golang-github-hodgesds-perf-utils-dev)
fi

papi_packages=(libpapi-dev papi-tools papi-examples make)

lint_packages=("${test_packages[@]}" "${docs_packages[@]}" "${rust_packages[@]}" libpapi-dev
    clang clang-format clang-tidy shellcheck mandoc default-jdk-headless eslint node-typescript
    flake8 mypy python3-typeshed golang-go lua-check)

bench_packages=("${build_packages[@]}" "${node_packages[@]}" g++ libpapi-dev valgrind xz-utils zstd
    bc bzip2 jq lz4 mawk sqlite3 lua5.4 python3-dev libopenblas0 hyperfine default-jdk-headless
    make golang-go)
if is_ubuntu; then
    bench_packages+=(linux-tools-generic)
else
    bench_packages+=(linux-perf)
fi

cross_packages=(cmake ninja-build {gcc,g++}-"${processor[$other_arch]/_/-}"-linux-gnu
    "libc6-dev-$other_arch-cross")
emulator_packages=("${cross_packages[@]}" qemu-user)
if [[ $host_arch == arm64 ]]; then
    vm_packages=("${test_packages[@]}" libpapi-dev qemu-system-arm cpio)
else
    vm_packages=("${cross_packages[@]}" qemu-system-arm cpio)
fi

has_papi_7_0() {
    uses_apt && [[ $(apt-cache policy papi-examples) == *'Candidate: 7.0.'* ]]
}

fetch_harness() {
    quietly npm install --prefix "$1" --ignore-scripts --no-audit --no-fund "$2"
}

# Prints the folder of a real harness for `tallyho callgrind`. Debian's npm is too large to install
# for it, so without one its test skips.
harness() {
    local version=5.7.1
    if [[ $host_arch == amd64 ]] && have npm; then
        cached "codspeed-$version" fetch_harness "@codspeed/core@$version"
    fi
}
