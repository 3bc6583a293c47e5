# shellcheck shell=bash disable=SC2154
# The build trees, one folder under $builds for each configuration.

# configure NAME [CMAKE_OPTION...]
# The trees that several commands share have their options here. Without -DNDEBUG a tree has
# assertions. -g1 gives only line numbers, which are quicker to build than all of -g.
configure() {
    local flags='-O2 -g -DNDEBUG' options=() libraries
    case $1 in
    plain) flags='-O2 -g' ;;
    asan)
        flags='-O1 -g1'
        options=(-DTALLYHO_SANITIZE='address,undefined' -DTALLYHO_BENCHMARKS=OFF)
        ;;
    tsan) # also shows that the tests pass without assertions, as in a user's build
        flags='-O1 -g1 -DNDEBUG'
        options=(-DTALLYHO_SANITIZE=thread -DTALLYHO_BENCHMARKS=OFF)
        ;;
    amd64 | arm64)
        flags='-O2 -g1 -DNDEBUG'
        options=(-DTALLYHO_STRICT=ON)
        ;;&
    "$other_arch")
        libraries=$(sysroot "$1")
        # CMake reads a toolchain's settings once, so another sysroot needs a new tree.
        grep -qsxF "CMAKE_SYSROOT:PATH=$libraries" "$builds/$1/CMakeCache.txt" ||
            rm -rf "${builds:?}/$1"
        options+=(-DCMAKE_TOOLCHAIN_FILE="$root/cmake/Cross.cmake"
            -DCROSS_PROCESSOR="${processor[$1]}" -DCMAKE_SYSROOT:PATH="$libraries")
        ;;
    esac
    mkdir -p "$builds/$1"
    quietly flock "$builds/$1" cmake -S "$root" -B "$builds/$1" -G Ninja \
        -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_{C,CXX}_FLAGS_RELWITHDEBINFO="$flags" \
        "${options[@]}" "${@:2}"
}

# compile NAME [TARGET...]. Shows progress on a terminal, and elsewhere only the diagnostics.
compile() {
    local ninja=(flock "$builds/$1" ninja -C "$builds/$1" -k 0 "${@:2}")
    say "Building $1"
    if [[ -t 2 ]]; then
        "${ninja[@]}" >&2
    else
        "${ninja[@]}" | sed -E '/^(\[[0-9]+\/[0-9]+\]|ninja: (Entering|no work))/d' >&2
    fi
}

# build NAME [CMAKE_OPTION...]
build() {
    configure "$@" && compile "$1"
}

# copy_tree NAME FOLDER: all of a build tree that runs, and the test runner, for any user to read.
copy_tree() {
    local part
    mkdir -p "$2"
    for part in bin include lib tests examples benchmarks; do
        [[ ! -d $builds/$1/$part ]] || flock "$builds/$1" cp -a "$builds/$1/$part" "$2"
    done
    cp scripts/run-tests "$2"
    chmod -R a+rX "$2"
}

# select_tests NAME FOLDER [PATTERN...]
# Sets `tests` to the tree's test programs in FOLDER whose names match a pattern, or to all there.
select_tests() {
    local list=$builds/$1/tests/list folder=$2 path pattern
    shift 2
    [[ -f $list ]] || die "the tests were not built: they need cmocka, Jansson, libpfm4 and a C++ compiler"
    tests=()
    while read -r path; do
        for pattern in "${@:-*}"; do
            # shellcheck disable=SC2053
            if [[ $path == "$folder"/* && ${path##*/} == $pattern ]]; then
                tests+=("$path")
                break
            fi
        done
    done <"$list"
    ((${#tests[@]})) || die "no test program in $folder matches ${*:-*}"
}
