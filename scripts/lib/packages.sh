# shellcheck shell=bash disable=SC2154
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

is_installed() {
    [[ $(dpkg-query --show --showformat '${db:Status-Abbrev}' "$1" 2>/dev/null) == *ii* ]]
}

# Installs those of the given packages that are missing. Without apt it can only name them.
need() {
    if ! uses_apt; then
        say "This needs your distribution's counterparts of: $*"
        return
    fi

    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package; do
        is_installed "$package" || missing+=("$package")
    done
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

build_packages=(gcc libc6-dev cmake ninja-build libjansson-dev libpfm4-dev libdw-dev libiberty-dev
    libyajl-dev zlib1g-dev libhwloc-dev)
[[ $host_arch != arm64 ]] || build_packages+=(libcapstone-dev)
# The translator's decoder. Ubuntu has version 4 from 24.04 on; without it there is no translator.
if [[ $host_arch == amd64 && $(os_release VERSION_ID) != 2[02].04 ]]; then
    build_packages+=(libzydis-dev)
fi
test_packages=("${build_packages[@]}" g++ libcmocka-dev binutils util-linux dwz lld xz-utils)
# The two packages that provide this command conflict in some releases.
have pkg-config || test_packages+=(pkgconf)

# For `tallyho blas`. Tests and benchmarks name the library that they want, so it does not matter
# which of these becomes the system's libblas.
blas_packages=(libblas-test libblas64-test liblapack3 libopenblas0-pthread libblis4-serial python3-numpy)

# For building a Debian package, and for trying it and the completions as users would.
deb_packages=(dpkg-dev file)
install_test_packages=("${deb_packages[@]}" git bash-completion zsh fish bsdutils)

# For reading the docs, and for the tools that their examples use.
docs_test_packages=(python3-markdown-it python3-yaml python3-jsonschema jq make)

need_to_build() {
    need "${build_packages[@]}"
}

need_to_test() {
    # Go's pprof and Valgrind's callgrind_annotate open the profiles that `report` writes, and
    # cmark-gfm its Markdown.
    need "${test_packages[@]}" "${blas_packages[@]}" golang-go valgrind gfortran \
        cmark-gfm openmpi-bin libopenmpi-dev \
        "${install_test_packages[@]}" "${docs_test_packages[@]}" \
        default-jdk-headless
    # For the HTML page. Ubuntu has it only as a snap.
    is_ubuntu || need chromium
    # Programs for the translator to run.
    [[ $host_arch == amd64 ]] || return 0
    need musl-tools luajit
    have node || need nodejs
    have rustc || need rustc
}

has_papi_7_0() {
    uses_apt && [[ $(apt-cache policy papi-examples) == *'Candidate: 7.0.'* ]]
}

need_to_try_papi() {
    need libpapi-dev papi-tools papi-examples make
    # Slim images leave out /usr/share/doc, where the programs are.
    [[ -d /usr/share/doc/papi-examples/examples/ctests ]] ||
        die "dpkg left papi-examples' files out; see path-exclude in /etc/dpkg/dpkg.cfg.d"
}

need_to_lint() {
    need "${test_packages[@]}" libpapi-dev clang clang-format clang-tidy shellcheck mandoc \
        default-jdk-headless eslint node-typescript \
        "${docs_test_packages[@]}" flake8 mypy python3-typeshed golang-go lua-check
    have rustc || need rustc
}

# need_to_target ARCH [PACKAGE...]
need_to_target() {
    local triplet=${processor[$1]/_/-}-linux-gnu
    if [[ $1 == "$host_arch" ]]; then
        need "${test_packages[@]}" libpapi-dev "${@:2}"
    else
        need cmake ninja-build "gcc-$triplet" "g++-$triplet" "libc6-dev-$1-cross" "${@:2}"
    fi
}

need_to_emulate() {
    need_to_target "$other_arch" qemu-user
}

need_to_boot() {
    need_to_target arm64 qemu-system-arm cpio
}

need_to_bench() {
    local perf=linux-perf
    if is_ubuntu; then
        perf=linux-tools-generic
    fi
    need "${build_packages[@]}" g++ libpapi-dev "$perf" valgrind xz-utils zstd sqlite3 lua5.4 python3 \
        libopenblas0 hyperfine default-jdk-headless
    have node || need nodejs
}
