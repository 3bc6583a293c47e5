# shellcheck shell=bash disable=SC2154
# What an install holds, checked in the prefix that was moved.

# The compiler's view of the header: preprocessed, with each declaration on one line.
header_functions() {
    cc -E -P "$prefix/include/tallyho.h" | tr '\n;' ' \n' | grep -F 'visibility("default")' |
        grep -oE '\btallyho_[a-z0-9_]+\(' | tr -d '(' | sort
}

contents_papi_shadows_nothing() {
    find "$prefix" -iname '*papi*' ! -path '*/tallyho/papi*' ! -name tallyho-papi.pc \
        ! -name '*.md' |
        expect_none "Outside a folder of its own"
    nm --dynamic --defined-only "$lib/tallyho/papi/libpapi.so" | awk '{ print $3 }' |
        sed -E '/^(PAPI|PAPIF|papif)_/d' | expect_none "Exported, and not PAPI's"
}

contents_soname_is_the_major_version() {
    local version
    version=$(pkg-config --modversion tallyho)
    readelf --dynamic "$lib/libtallyho.so.$version" | grep -F "[libtallyho.so.${version%%.*}]"
}

contents_exports_match_the_header() {
    header_functions >declared
    nm --dynamic --defined-only "$lib/libtallyho.so" |
        awk '$2 != "A" && $3 !~ /^th_.*@@TALLYHO_PRIVATE$/ { print $3 }' >exported
    sed '/@@TALLYHO_[0-9.]*$/d' exported | expect_none "Exported without a version"
    echo "Declared in tallyho.h (<) and exported through src/tallyho.map (>):"
    sed 's/@@.*//' exported | sort | diff declared -
}

contents_functions_have_manual_pages() {
    local name page
    for name in $(header_functions) TALLYHO_{BEGIN,END,SCOPE,KEEP,HIDE}; do
        page=$(sed -n 's/^\.so //p' "$prefix/share/man/man3/$name.3")
        sed -n '/^\.SH DESCRIPTION/,$p' "$prefix/share/man/${page:-man3/$name.3}" |
            grep -E "^.fB(.*[ *])?$name\(" >/dev/null || echo "$name"
    done | expect_none "Not described on the page of that name"
}

# DW.ref symbols are the compiler's, for unwinding.
contents_static_symbols_have_our_prefixes() {
    nm --extern-only --defined-only "$lib/libtallyho.a" |
        awk 'NF == 3 && $3 !~ /^(tallyho_|th_|DW\.ref\.)/ { print $3 }' |
        expect_none "Could clash with a user's names"
}

contents_libpfm_is_not_linked() {
    { needed_by "$lib/libtallyho.so" && needed_by "$prefix/bin/tallyho"; } | sed -n /libpfm/p |
        expect_none "Loaded at start-up"
}

contents_valgrind_is_the_command_by_another_name() {
    [[ $(readlink "$prefix/bin/tallyho-valgrind") == tallyho ]]
    "$prefix/bin/tallyho-valgrind" --version | grep '^valgrind-'
    "$prefix/bin/tallyho-valgrind" --complete --tool=callgrind --cache-sim=y | grep '^yes'
    [[ $("$prefix/bin/tallyho-valgrind" --complete -q ls '') == 'command 2' ]]
}
