# Turns a papi.h, preprocessed with -dD, into a program that prints all that a compiled program
# depends on: constants, sizes and offsets. It also declares each function again, so that it
# compiles only with a header that agrees.
/^# [0-9]/ { is_papi = $3 ~ /papi[A-Za-z]*\.h"$/ }
!is_papi { next }
$1 == "#define" && $2 !~ /\(/ && NF > 2 && $3 !~ /^(long|unsigned)$/ { show($2) }
$1 == "#define" && $2 ~ /\([a-zA-Z]*\)$/ && $2 !~ /INDEX|error/ {
    sub(/\(.*/, "", $2)
    show($2 "(0x12345678)"); show($2 "(0x4abcdef9)"); show($2 "(0x80000021)"); show($2 "(-2)")
}
/^#/ { next }
{ text = text " " $0 }

function show(what) { body = body "SHOW(" what ");\n" }

function last_name(declaration) {
    gsub(/\[[^]]*\]|:.*/, "", declaration)
    sub(/[ \t]+$/, "", declaration)
    sub(/.*[^A-Za-z0-9_]/, "", declaration)
    return declaration
}

function show_members(is_enum, members, type,    each, count, i) {
    count = split(members, each, is_enum ? "," : ";")
    for (i = 1; i <= count; i++) {
        sub(/=.*/, "", each[i])
        if (last_name(each[i]) == "")
            continue
        if (is_enum)
            show(last_name(each[i]))
        else
            body = body (each[i] ~ /:/ ? "BITS(" : "FIELD(") type ", " last_name(each[i]) ");\n"
    }
    if (type != "")
        show("sizeof(" type ")")
}

END {
    print "#include <papi.h>\n#include <stddef.h>\n#include <stdio.h>"
    print "#define SHOW(x) printf(\"%s %lld\\n\", #x, (long long)(x))"
    print "#define FIELD(t, f) SHOW(offsetof(t, f)), SHOW(sizeof ((t *)0)->f)"
    print "#define BITS(t, f) for (size_t i = 0; i < sizeof(t); i++) { static t v = {.f = -1}; \\"
    print "    if (((char *)&v)[i]) printf(\"%s %zu %d\\n\", #f, i, ((char *)&v)[i]); }"
    while (match(text, /(typedef|enum)[^;{]*[{][^}]*[}][^;]*;/)) {
        split(substr(text, RSTART, RLENGTH - 1), part, /[{}]/)
        text = substr(text, 1, RSTART - 1) substr(text, RSTART + RLENGTH)
        show_members(part[1] ~ /enum/, part[2], last_name(part[3]))
    }
    print text
    for (; match(text, /PAPI_[a-z_]+ *\(/); text = substr(text, RSTART + RLENGTH))
        show("sizeof(void *) * !!(void *volatile){" substr(text, RSTART, RLENGTH - 1) "}")
    print "int main(void) {\n" body "}"
}
