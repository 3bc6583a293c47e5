#include "blas_silence.h"

#include "../../bindings/blas/routines.h"
#include "base/process.h"
#include "result/result.h"
#include "symbols/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct contents {
    bool has_loader, defines_routines, imports_routines;
};

static bool has_routine(const struct th_result *result) {
    FOR_EACH (region, result->regions)
        if (region->sizes.at)
            return true;
    return false;
}

static void read_symbols(Elf *elf, const struct th_section *table, struct contents *contents) {
    Elf_Data *data = th_dw.elf_getdata(table->handle, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && th_dw.gelf_getsym(data, i, &symbol); i++) {
        const char *text = th_dw.elf_strptr(elf, table->header.sh_link, symbol.st_name) ?: "";
        struct th_blas_name name;
        if (!th_blas_name_parse(text, &name) || th_routines[name.routine].traits & REPORTS_ERRORS)
            continue;
        contents->imports_routines |=
            symbol.st_shndx == SHN_UNDEF && GELF_ST_BIND(symbol.st_info) != STB_WEAK;
        contents->defines_routines |= symbol.st_shndx != SHN_UNDEF;
    }
}

static struct contents read_contents(Elf *elf) {
    struct contents contents = {0};
    GElf_Phdr segment;
    for (int i = 0; th_dw.gelf_getphdr(elf, i, &segment); i++)
        contents.has_loader |= segment.p_type == PT_INTERP;
    for (struct th_section section = {0}; th_section_next(elf, &section);)
        if (section.header.sh_type == SHT_SYMTAB || section.header.sh_type == SHT_DYNSYM)
            read_symbols(elf, &section, &contents);
    return contents;
}

/* NULL if the file shows no cause. */
static const char *cause_in(const struct th_elf_file *file) {
    struct contents contents = read_contents(file->elf);
    if (th_program_gains_privileges(file->path))
        return "is setuid, setgid or has capabilities, so the loader lets nothing into it; run a "
               "plain copy";
    if (!contents.has_loader)
        return "is linked statically; link it with a shared BLAS, or use `tallyho profile`";
    if (contents.defines_routines)
        return "has its BLAS linked into it; link it with a shared BLAS, or use `tallyho profile`";
    if (contents.imports_routines)
        return "uses a shared BLAS, but did not call it in this run, unless it printed a table of "
               "its own above";
    return NULL;
}

static bool explain_by_file(struct th_result *result, const char *program) {
    char *found = th_program_find(program, X_OK);
    struct th_elf_file file = {0};
    const char *cause = NULL;
    if (!th_elfutils_load() && th_elf_open(&file, found ?: program) == 0) {
        cause = cause_in(&file);
        th_elf_close(&file);
    }
    if (cause)
        th_result_warn(result, "no BLAS or LAPACK call was seen: %s %s", found ?: program, cause);
    free(found);
    return cause;
}

void blas_explain_silence(struct th_result *result, char **command) {
    if (has_routine(result))
        return;
    if (th_whole_of(result->exit_status) == STATUS_NOT_FOUND)
        th_result_warn(
            result, "if the loader said \"cannot allocate memory in static TLS block\", as it "
                    "does for ThreadSanitizer, set GLIBC_TUNABLES=" STATIC_TLS_TUNABLE "=1000000");
    if (!explain_by_file(result, command[0]))
        th_result_warn(result,
                       "no BLAS or LAPACK call was seen. Either none was made, or the BLAS is "
                       "linked statically into its caller, or is called only from inside a library "
                       "linked with -Bsymbolic, or a child is setuid or was started without "
                       "LD_AUDIT. `tallyho profile` shows where the time went in any program");
}
