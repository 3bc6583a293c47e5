# shellcheck shell=bash disable=SC2154
# The ways to install, each of which fills $prefix, and the tests that are for one of them alone.

# ---- `cmake --install`, and then a move

install_moved() {
    DESTDIR=$PWD/stage cmake --install "$build" --prefix "$PWD/chosen"
    [[ ! -e chosen ]]
    mv "stage/$PWD/chosen" "$prefix"
    find stage ! -type d | expect_none "Installed outside the prefix"
    ls "$prefix"/share/{doc/tallyho/LICENSE,man/man1/tallyho.1}
}

# ---- The Debian package, unpacked. The machine's own packages stay as they are.

install_package() {
    need dpkg-shlibdeps file
    (umask 077 && cpack --config "$build/CPackConfig.cmake" -B .)
    dpkg-deb --raw-extract tallyho_*.deb "$scratch/package"
    dpkg-deb --contents tallyho_*.deb >"$scratch/package/listing"
    mv tallyho_*.deb "$scratch/package/tallyho.deb"
}

# Whatever the code may load, it has the file's name in its bytes.
deb_depends_on_all_that_is_loaded() {
    local name owner
    dpkg-deb --field "$scratch/package/tallyho.deb" Depends | sed 's/, /\n/g' | cut -d ' ' -f 1 >depends
    strings "$prefix/bin/tallyho" "$lib/libtallyho.so" | grep -xE 'lib[A-Za-z0-9_]+\.so[.0-9]+' |
        grep -vE '^lib(tallyho|papi)\.' | sort -u >names
    grep -xF libhwloc.so.15 names
    while read -r name; do
        owner=$(dpkg-query --search "*/$(cc -print-multiarch)/$name")
        grep -qxF "${owner%%:*}" depends || echo "$name, of ${owner%%:*}"
    done <names | expect_none "Not in Depends"
}

deb_can_be_installed_here() {
    dpkg-checkbuilddeps -d "$(dpkg-deb --field "$scratch/package/tallyho.deb" Depends)" /dev/null
    env --chdir "$scratch/package" md5sum --quiet --check DEBIAN/md5sums
}

deb_offers_one_shared_library() {
    grep -xF 'activate-noawait ldconfig' "$scratch/package/DEBIAN/triggers"
    [[ $(cut -d ' ' -f 1 "$scratch/package/DEBIAN/shlibs") == libtallyho ]]
}

deb_has_the_python_module_where_python_looks() {
    env -u LD_LIBRARY_PATH PYTHONPATH="$prefix/lib/python3/dist-packages" /usr/bin/python3 -B -c '
import tallyho
with tallyho.region("from python"): pass' 2>&1 | grep '^  from python'
}

deb_follows_debians_layout() {
    grep -F 'Permission is hereby granted' "$prefix/share/doc/tallyho/copyright"
    gzip --test "$prefix"/share/{doc/tallyho/changelog.gz,man/man1/tallyho.1.gz,man/man3/*}
    zgrep -F tallyho_region_work "$prefix/share/man/man3/tallyho_region_end.3.gz"
    find "$prefix/share/man" ! -type d ! -name '*.gz' | expect_none "Not compressed"
    ls "$prefix"/share/{bash-completion/completions/tallyho,zsh/vendor-completions/_tallyho} \
        "$prefix/share/fish/vendor_completions.d/tallyho.fish"
    sed -E '\#^([-d]rwxr-xr-x|-rw-r--r--|lrwxrwxrwx) root/root .* \./usr/#d' "$scratch/package/listing" |
        expect_none "With the wrong mode, owner or place"
}

# ---- FetchContent, from a repository made of the source tree. The project then installs under
# /usr, as the package is built, so on Debian this has the libraries in the architecture's folder.

configure_fetching() {
    cmake -S "$here" -G Ninja -DTALLYHO_URL="file://$scratch/tallyho.git" "$@"
}

install_fetched() {
    need git clang
    local git=(git --git-dir "$scratch/tallyho.git" -c user.name=test -c user.email=test@example.invalid)
    "${git[@]}" init --quiet --bare
    "${git[@]}" symbolic-ref HEAD refs/heads/main
    "${git[@]}" --work-tree "$here/../.." add --all
    "${git[@]}" --work-tree "$here/../.." commit --quiet --message 'The tree under test'

    # Every other build is GCC's. Without optimisation or debug information, it takes half the time.
    configure_fetching -B "$scratch/fetched/build" -DCMAKE_INSTALL_PREFIX=/usr \
        -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-DNDEBUG \
        -DCMAKE_DEBUG_POSTFIX=d -DCMAKE_UNITY_BUILD=ON
    cmake --build "$scratch/fetched/build"
    DESTDIR=$scratch/fetched cmake --install "$scratch/fetched/build"
}

embedded_runs_from_the_build_tree() {
    local tree=$scratch/fetched/build
    expect_cmake_consumers "$tree"
    limited "$tree/_deps/tallyho-build/bin/tallyho" stat -o stat.json -- "$tree/with_shared"
    expect stat.json 'regions["consumer"]["calls"] == 1'
}

embedded_adds_no_extras() {
    ninja -C "$scratch/fetched/build" -t targets all >listing
    grep '^_deps/tallyho-build/lib/libtallyho.a:' listing
    sed -En '/^_deps\/tallyho-build\/(tests|examples|benchmarks)\//p; /^package:/p' listing |
        expect_none "Would be built"
}

embedded_is_optimised_without_a_build_type() {
    configure_fetching -B . -DCMAKE_C_FLAGS= -DCMAKE_BUILD_TYPE= -DWITH_FORTRAN=OFF
    ninja -t commands with_shared >steps
    grep -E ' -O2 .*/probes\.c$' steps
    sed -n '/ -O2 .*\/consumer\.c$/p' steps | expect_none "The project's own flags changed"
}
