# shellcheck shell=bash disable=SC2154
# The main jobs, which every kind of install must do.

# expect_consumer PROGRAM shared|static
expect_consumer() {
    local linked=static
    if [[ $(needed_by "$1") == *libtallyho* ]]; then
        linked=shared
    fi
    echo "$1 has the $linked library"
    [[ $linked == "$2" ]]
    limited "$1" >output.json
    expect output.json 'regions["consumer"]["calls"] == 1'
}

# expect_cmake_consumers BUILD_DIR
expect_cmake_consumers() {
    expect_consumer "$1/with_shared" shared
    expect_consumer "$1/with_static" static
    if command -v gfortran >/dev/null; then
        limited "$1/with_fortran" >fortran.json
        expect fortran.json 'regions["consumer"]["calls"] == 1'
    fi
}

# compile PROGRAM SOURCE FLAGS
compile() {
    # shellcheck disable=SC2086
    cc -std=c99 -Wall -Wextra -Wpedantic -Werror -o "$1" "$here/$2" $3
}

# Builds ./loop, which runs 1 + 2 * 1,000,000 + 3 instructions.
assemble_loop() {
    [[ -n $(find "$build/objects/translator" -name engine.so) ]] || skip "there is no translator"
    cc -g -nostdlib -static -o loop "$here/loop.s"
}

job_needs_nothing_of_the_build() {
    find "$prefix" -type f \( -name '*.so*' -o -path '*/bin/*' \) -exec readelf --dynamic {} + |
        sed -En '/R(UN)?PATH.*(\[|:)\//p' | expect_none "Looks for libraries by an absolute path"
    { grep -rF -e "$build" -e "$(realpath "$here/../..")/" -e "$scratch" "$lib"/{cmake,pkgconfig} ||
        true; } | expect_none "Names a folder of the build"
}

job_stat_translates() {
    assemble_loop
    tallyho stat --translate always -e instructions -o stat.json -- ./loop
    expect stat.json 'result["counts"]["instructions"]["source"] == "translated" and
        result["counts"]["instructions"]["value"] == 2000004'
}

job_profile_names_functions() {
    assemble_loop
    tallyho profile --translate always -e instructions --period 10000 -o profile.json -- ./loop
    expect profile.json 'result["profile"]["functions"][0]["name"] == "_start"'
    tallyho report --annotate _start profile.json >annotated
    grep -E 'dec +%?ecx' annotated
    tallyho report --format pprof -o profile.gz profile.json
    gzip --test profile.gz
}

job_bench_pins() {
    tallyho bench --runs 2 --cpu "$(sed -En 's/^Cpus_allowed_list:\s*([0-9]+).*/\1/p' /proc/self/status)" \
        -e page-faults -o bench.json true
    expect bench.json 'len(result["benchmarks"][0]["runs"]) == 2'
}

job_blas_finds_its_modules() {
    echo 'double ddot_(void) { return 0; }' | cc -shared -fPIC -x c -o libdot.so -
    cc -x c -o dot - -L. -ldot <<<'double ddot_(int *, void *, int *, void *, int *);
        int main(void) { int n = 5; return ddot_(&n, 0, &n, 0, &n); }'
    LD_LIBRARY_PATH=. tallyho blas -o dot.json -- ./dot
    expect dot.json 'regions["ddot"]["calls"] == 1'
}

job_java_runs() {
    [[ -e $build/lib/tallyho/java/tallyho.jar ]] || skip "this was built without a JDK"
    [[ -d $build/tests/java ]] || skip "this was built without the tests"
    grep -F "<version>$(pkg-config --modversion tallyho)</version>" "$lib/tallyho/java/pom.xml"
    tallyho java --runs 2 -o java.json -- \
        -cp "$lib/tallyho/java/tallyho.jar:$build/tests/java" Library regions
    grep -F '"closed"' java.json
}

job_papi_builds_and_runs() {
    compile built papi_consumer.c "$(pkg-config --cflags --libs tallyho-papi)"
    needed_by built | grep -xF libpapi.so.7.0
    limited ./built
}

job_papi_replaces_another() {
    cc -shared -Wl,-soname,libpapi.so.7.0 -o libpapi.so.7.0 -x c /dev/null
    cc -o linked "$here/papi_consumer.c" -I"$prefix/include/tallyho/papi" \
        -L"$lib/tallyho/papi" -lpapi -Wl,-rpath,"$PWD"
    if limited ./linked; then false; fi
    tallyho papi -- ./linked
}

job_regions_with_pkg_config() {
    compile shared consumer.c "$(pkg-config --cflags --libs tallyho)"
    export LD_LIBRARY_PATH=$lib
    expect_consumer ./shared shared
    tallyho stat -o stat.json -- ./shared
    expect stat.json 'regions["consumer"]["calls"] == 1'
}

job_regions_with_pkg_config_static() {
    local flags
    flags=$(pkg-config --static --cflags --libs tallyho)
    compile static consumer.c "${flags/-ltallyho/-l:libtallyho.a}"
    expect_consumer ./static static
}

cmake_finds_the_package() {
    cmake -S "$here" -B . -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
    [[ $(setting . tallyho_DIR) == "$lib/cmake/tallyho" ]]
    cmake --build .
    expect_cmake_consumers .
}
