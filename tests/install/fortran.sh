# shellcheck shell=bash disable=SC2154
# The Fortran module, built by pkg-config's way. The cases are in regions.f90.

# The module is compiled without OpenMP, and with its variables in static memory where the language
# allows, as some compilers do by default.
build_fortran_cases() {
    local strict=(gfortran -std=f2008 -Wall -Wextra -pedantic -Werror -fcheck=all)
    "${strict[@]}" -fmax-stack-var-size=1 -Wno-surprising -c \
        "$(pkg-config --variable=fortran_source tallyho)"
    cc -c "$here/allocations.c"
    # shellcheck disable=SC2046
    "${strict[@]}" -fopenmp -ffpe-trap=invalid -o "$scratch/regions" "$here/regions.f90" tallyho.o \
        allocations.o $(pkg-config --libs tallyho) -Wl,-rpath,"$lib"
}

# Leaves a case's result in run.json, and its streams in `out` and `err`.
run_case() {
    need gfortran
    [[ -e $scratch/regions ]] || build_fortran_cases
    TALLYHO_QUIET=1 TALLYHO_OUTPUT=run.json limited "$scratch/regions" "$1" >out 2>err ||
        { cat err && false; }
    cat out err
}

fortran_names_lose_trailing_blanks() {
    run_case names
    expect run.json '{name: region["calls"] for name, region in regions.items()} ==
        {"solve": 3, **{"x" * length: 1 for length in range(1022, 1026)}}
        and not result.get("warnings")'
}

fortran_work_takes_any_kind_of_number() {
    run_case work
    expect run.json '[regions["mixed"]["counts"][name]["value"] for name in ("flops", "bytes")] ==
        [20000000301, 5000000003]'
}

fortran_bad_work_is_left_out() {
    run_case bad-work
    [[ $(<out) == '-22 -22 -22 -22 -22 -22' ]]
    [[ $(grep -c '^tallyho: work was left out' err) == 1 ]]
    expect run.json '[regions["bad"]["counts"][name]["value"] for name in ("flops", "bytes")] == [7, 7]'
}

fortran_openmp_threads_keep_their_names() {
    run_case threads
    expect run.json '{name: (row["calls"], row["counts"]["flops"]["value"], len(row["threads"]))
        for name, row in regions.items()} == dict.fromkeys(["a", "bb", "cccccccc"], (40000, 80000, 4))'
}

fortran_probes_allocate_nothing() {
    run_case allocations
    [[ $(<out) == '0 T' ]]
}

# What remains is the caller's passing of arguments, and once the return from tallyho_begin.
fortran_translated_counts_leave_the_module_out() {
    [[ $(uname -m) == x86_64 ]] || skip "translation is x86-64 only"
    TALLYHO_EVENTS=instructions TALLYHO_TRANSLATE=always run_case counts
    expect run.json 'all(row["counts"]["instructions"]["value"] in range(2, 50)
        for row in regions.values())'
}

fortran_reports() {
    local file
    run_case reports
    for file in saved.json written.json; do
        expect $file 'list(regions) == ["kept"] and "page-faults" in regions["kept"]["counts"]'
    done
    [[ $(head -n 1 out) == before && $(tail -n 1 out) == after ]]
    grep -E '^  kept +1 ' out
    grep -F ,kept, out
    grep -F '| kept |' out
}

fortran_failures_stop_nothing() {
    run_case failures
    diff - out <<'END'
0 untouched
-22 the region "other" cannot end, since it is not open on this thread
-16
-5
END
    grep '^tallyho: .*missing/run.json' err
}
