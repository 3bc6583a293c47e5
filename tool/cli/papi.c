/* tallyho papi */
#include "base/error.h"
#include "base/process.h"
#include "base/shortage.h"
#include "cli.h"
#include "symbols/file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libpapi.so.7.0"

/* How a program's file gets its PAPI. */
struct linkage {
    bool has_loader, has_own_copy, has_rpath;
    bool needs_same_minor; /* it makes calls that differ among versions of PAPI 7 */
    char soname[NAME_MAX]; /* "" if it names none */
};

static void read_dynamic(Elf *elf, const struct th_section *section, struct linkage *linkage) {
    Elf_Data *data = th_dw.elf_getdata(section->handle, NULL);
    GElf_Dyn entry;
    for (int i = 0; data && th_dw.gelf_getdyn(data, i, &entry); i++) {
        linkage->has_rpath |= entry.d_tag == DT_RPATH;
        if (entry.d_tag != DT_NEEDED)
            continue;
        const char *name = th_dw.elf_strptr(elf, section->header.sh_link, entry.d_un.d_val) ?: "";
        if (th_starts_with(name, "libpapi.so"))
            snprintf(linkage->soname, sizeof linkage->soname, "%s", name);
    }
}

static void read_symbols(Elf *elf, const struct th_section *table, struct linkage *linkage) {
    Elf_Data *data = th_dw.elf_getdata(table->handle, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && th_dw.gelf_getsym(data, i, &symbol); i++) {
        const char *name = th_dw.elf_strptr(elf, table->header.sh_link, symbol.st_name) ?: "";
        linkage->has_own_copy |=
            symbol.st_shndx != SHN_UNDEF && strcmp(name, "PAPI_library_init") == 0;
        linkage->needs_same_minor |= strcmp(name, "PAPI_get_component_info") == 0 ||
                                     strcmp(name, "PAPI_enum_event") == 0 ||
                                     strcmp(name, "PAPI_enum_cmp_event") == 0;
    }
}

/* False for a script, or any other file that does not show it. */
static bool read_linkage(const char *path, struct linkage *linkage) {
    struct th_elf_file file = {0};
    if (th_elfutils_load() || th_elf_open(&file, path) != 0)
        return false;
    GElf_Phdr segment;
    for (int i = 0; th_dw.gelf_getphdr(file.elf, i, &segment); i++)
        linkage->has_loader |= segment.p_type == PT_INTERP;
    for (struct th_section section = {0}; th_section_next(file.elf, &section);) {
        if (section.header.sh_type == SHT_DYNAMIC)
            read_dynamic(file.elf, &section, linkage);
        if (section.header.sh_type == SHT_SYMTAB || section.header.sh_type == SHT_DYNSYM)
            read_symbols(file.elf, &section, linkage);
    }
    th_elf_close(&file);
    return true;
}

static int find_folder(char folder[PATH_MAX]) {
    int status = module_find("papi/" LIBRARY, "", folder);
    if (status == 0)
        *strrchr(folder, '/') = '\0';
    return status;
}

/* The loader splits each of its lists at any of `separators`, and has no way to quote them. */
static int put_first(const char *variable, const char *path, const char *separators) {
    const char *separator = strpbrk(path, separators);
    if (separator)
        return FAIL(EINVAL,
                    "the loader cannot be given %s, because of the '%c'; move tallyho to another "
                    "folder",
                    path, *separator);
    return set_joined_variable(variable, path, getenv(variable) ?: "");
}

static int suit_program(const char *program, const char *folder) {
    static const char rebuild[] = "rebuild it with `pkg-config --cflags --libs tallyho-papi`";
    struct linkage linkage = {0};
    char library[PATH_MAX];
    if (!read_linkage(program, &linkage))
        return th_shortage() ? FAIL(th_shortage(), "cannot see how %s gets its PAPI: %s", program,
                                    th_error_words(th_shortage()))
                             : 0;
    if (linkage.has_own_copy)
        return FAIL(EINVAL, "%s has PAPI linked into it statically; %s", program, rebuild);
    if (!linkage.has_loader)
        th_complain("%s is linked statically, so only programs that it starts get tallyho's PAPI; "
                    "if it uses PAPI itself, %s",
                    program, rebuild);
    if (!*linkage.soname)
        return 0;
    if (th_program_gains_privileges(program))
        return FAIL(EPERM,
                    "%s is setuid, setgid or has capabilities, so the loader lets nothing into it; "
                    "run a plain copy",
                    program);
    /* The folder has a link for each version whose programs may be safe with ours. */
    snprintf(library, sizeof library, "%s/%s", folder, linkage.soname);
    if (access(library, F_OK) != 0 ||
        (linkage.needs_same_minor && strcmp(linkage.soname, LIBRARY) != 0))
        return FAIL(EINVAL, "%s needs %s, whose structs and constants differ from PAPI 7.0's; %s",
                    program, linkage.soname, rebuild);
    /* An RPATH comes before LD_LIBRARY_PATH, but not before a library that is loaded already. */
    return linkage.has_rpath ? put_first("LD_PRELOAD", library, ": ") : 0;
}

static int run(char **command) {
    char folder[PATH_MAX], *found = th_program_find(command[0], X_OK);
    int status = find_folder(folder)
                     ?: put_first("LD_LIBRARY_PATH", folder, ":;")
                     ?: suit_program(found ?: command[0], folder);
    free(found);
    if (status < 0)
        return complain(STATUS_OWN_FAILURE);
    execvp(command[0], command);
    return complain_of_exec(command[0], errno);
}

static int papi_main(int argc, char **argv) {
    int status = options_parse(&papi_subcommand, argc, argv);
    if (status != CARRY_ON)
        return status;
    if (optind < argc)
        return run(argv + optind);
    th_complain("papi needs a command to run, as in `tallyho papi -- ./program`");
    return STATUS_OWN_FAILURE;
}

const struct subcommand papi_subcommand = {
    .name = "papi",
    .summary = "run a program that uses PAPI on tallyho's library, also without a PMU",
    .usage = "[--] COMMAND...",
    .about = "Runs a command and its children on tallyho's PAPI library, in place of the PAPI 7 "
             "that they\n"
             "were linked with. Their events then count without a PMU too. To build a program "
             "against it,\n"
             "use `pkg-config --cflags --libs tallyho-papi`.\n",
    .epilogue = "Examples:\n"
                "  tallyho papi -- ./solver\n"
                "  tallyho papi -- papi_avail -a\n"
                "  TALLYHO_PAPI_QUIET=1 tallyho papi -- make check\n",
    .operands = VALUE_COMMAND,
    .ends_at_operand = true,
    .runs_a_program = true,
    .run = papi_main,
};
