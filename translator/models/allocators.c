/* Where the program's allocators are.
 *
 * Each file that has code mapped is searched for functions with an allocator's name, before any of
 * that code is translated. Its string tables are scanned for the names, and its symbol tables for
 * what refers to those. The file is read a piece at a time: mapped, it would add to the program's
 * resident memory. */
#include "models/allocators.h"

#include "models/heap.h"

#include <elf.h>
#include <sys/stat.h>

/* --- Names ------------------------------------------------------------------------------------ */

enum { NAME_BYTES = 36 };

// clang-format off
#define NEW(rest) {"_Znwm" rest, {.size = 1}}, {"_Znam" rest, {.size = 1}}
#define DELETE(rest) {"_ZdlPv" rest, {.released = 1}}, {"_ZdaPv" rest, {.released = 1}}
#define NOTHROW "RKSt9nothrow_t"
#define ALIGNED "St11align_val_t"

static const struct name {
    char text[NAME_BYTES];
    struct allocator allocator;
} names[] = {
    {"malloc", {.size = 1}},
    {"calloc", {.size = 2, .count = 1}},
    {"realloc", {.size = 2, .released = 1}},
    {"reallocarray", {.size = 3, .count = 2, .released = 1}},
    {"aligned_alloc", {.size = 2}},
    {"memalign", {.size = 2}},
    {"posix_memalign", {.size = 3, .result = 1}},
    {"valloc", {.size = 1}},
    {"pvalloc", {.size = 1}},
    {"free", {.released = 1}},
    {"cfree", {.released = 1}},
    {"free_sized", {.released = 1}},
    {"free_aligned_sized", {.released = 1}},

    NEW(""), NEW(NOTHROW), NEW(ALIGNED), NEW(ALIGNED NOTHROW),
    DELETE(""), DELETE(NOTHROW), DELETE(ALIGNED), DELETE(ALIGNED NOTHROW),
    DELETE("m"), DELETE("m" ALIGNED),
    {"__cxa_allocate_exception", {.throws = true}},

    /* jemalloc's and mimalloc's own, which Rust's programs call. */
    {"mallocx", {.size = 1}},
    {"rallocx", {.size = 2, .released = 1}},
    {"dallocx", {.released = 1}},
    {"sdallocx", {.released = 1}},
    {"mi_zalloc", {.size = 1}},
    {"mi_malloc_aligned", {.size = 1}},
    {"mi_zalloc_aligned", {.size = 1}},
    {"mi_realloc_aligned", {.size = 2, .released = 1}},
};
// clang-format on

/* Under which jemalloc, tcmalloc and mimalloc have the same functions. */
static const char prefixes[][8] = {"", "je_", "_rjem_", "tc_", "mi_"};

enum { LONGEST_NAME = NAME_BYTES + sizeof *prefixes, ENDING_BITS = 12 };

/* Of the four bytes before `end`. No name is shorter. */
static unsigned hash_ending(const char *end) {
    uint32_t word;
    __builtin_memcpy(&word, end - sizeof word, sizeof word);
    return word * 0x9e3779b1 >> (32 - ENDING_BITS);
}

static bool precedes(const char *text, const char *end) {
    return memcmp(text, end - strlen(text), strlen(text)) == 0;
}

/* --- What has been found ---------------------------------------------------------------------- */

struct found {
    uint64_t place; /* an address; or for a name, an offset in its string table */
    const struct allocator *allocator;
};

struct searched {
    struct tr_range range;
    uint64_t inode;
};

static struct {
    bool is_on, has_allocator, has_loader;
    enum tr_heap_loss loss;
    struct buffer functions, mappings;
    bool has_function[PAGE_BYTES]; /* by offset in a page, so that most addresses need no more */
    bool has_name[1 << ENDING_BITS];
} search;

#define FOR_ALL(type, at, buffer)                                                                  \
    for (typeof(type) *(at) = (void *)(buffer).start;                                              \
         (char *)(at) < (buffer).start + (buffer).used; (at)++)

static void lose(enum tr_heap_loss loss) {
    search.loss = search.loss ?: loss;
}

static void append(struct buffer *buffer, const void *item, size_t bytes) {
    if (buffer_reserve(buffer, bytes))
        memcpy(buffer_take(buffer, bytes), item, bytes);
    else
        lose(TR_HEAP_UNREADABLE);
}

const struct allocator *allocator_at(uint64_t pc) {
    if (!search.is_on || !search.has_function[pc % PAGE_BYTES])
        return NULL;
    FOR_ALL(struct found, function, search.functions) {
        if (function->place == pc)
            return function->allocator;
    }
    return NULL;
}

static void add_function(uint64_t address, const struct allocator *allocator) {
    if (allocator_at(address))
        return;
    append(&search.functions, &(struct found){address, allocator}, sizeof(struct found));
    search.has_function[address % PAGE_BYTES] = true;
    search.has_allocator |= allocator->size != 0;
}

void allocators_forget(struct tr_range unmapped) {
    FOR_ALL(struct found, function, search.functions) {
        while ((char *)function < search.functions.start + search.functions.used &&
               is_within(unmapped, function->place)) {
            search.functions.used -= sizeof *function;
            *function = *(struct found *)(search.functions.start + search.functions.used);
        }
    }
    struct searched *kept = (struct searched *)search.mappings.start;
    FOR_ALL(struct searched, mapping, search.mappings) {
        if (!overlaps(mapping->range, unmapped))
            *kept++ = *mapping;
    }
    search.mappings.used = (size_t)((char *)kept - search.mappings.start);
}

/* --- Reading a file --------------------------------------------------------------------------- */

enum { PIECE_BYTES = 2048 * sizeof(Elf64_Sym), MOST_SEGMENTS = 64 };

/* Too large for a thread's stack. */
static struct module {
    int descriptor;
    struct tr_range range; /* of the mapping */
    uint64_t offset;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    struct buffer matches; /* of struct found, in the order of their strings' ends */
    _Alignas(Elf64_Sym) char piece[PIECE_BYTES];
} module;

static bool read_at(void *to, size_t bytes, uint64_t offset) {
    long got = KERNEL(pread64, module.descriptor, to, bytes, offset);
    if (got < 0 && got != -EINVAL) /* that is for an offset that makes no sense */
        lose(TR_HEAP_UNREADABLE);
    return got == (long)bytes;
}

static bool read_section(Elf64_Shdr *section, size_t number) {
    return read_at(section, sizeof *section, module.header.e_shoff + number * sizeof *section);
}

/* A linker lets a name be the tail of a longer string, so this looks back from each null byte. */
static void match_names(const char *end, uint64_t offset) {
    for (const struct name *name = names; name < names + LENGTH(names); name++) {
        size_t length = strlen(name->text);
        for (size_t i = 0; i < LENGTH(prefixes) && precedes(name->text, end); i++)
            if (precedes(prefixes[i], end - length))
                append(&module.matches,
                       &(struct found){offset - length - strlen(prefixes[i]), &name->allocator},
                       sizeof(struct found));
    }
}

static void scan_strings(const Elf64_Shdr *strings) {
    char *text = module.piece + LONGEST_NAME; /* after the end of the piece before */
    memset(module.piece, 0, LONGEST_NAME);
    module.matches.used = 0;
    for (uint64_t done = 0, bytes; done < strings->sh_size; done += bytes) {
        bytes = MIN(strings->sh_size - done, PIECE_BYTES - LONGEST_NAME);
        if (done)
            memcpy(module.piece, module.piece + PIECE_BYTES - LONGEST_NAME, LONGEST_NAME);
        if (!read_at(text, bytes, strings->sh_offset + done))
            return;
        for (size_t i = 0; i < bytes; i++)
            if (!text[i] && search.has_name[hash_ending(text + i)])
                match_names(text + i, done + i);
    }
}

/* The matches are in order, but for those of one string. */
static const struct allocator *allocator_named(uint64_t offset) {
    const struct found *matches = (const struct found *)module.matches.start;
    size_t low = 0, count = module.matches.used / sizeof *matches;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (matches[middle].place + LONGEST_NAME < offset)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < count && matches[low].place < offset + LONGEST_NAME; low++)
        if (matches[low].place == offset)
            return matches[low].allocator;
    return NULL;
}

static void add_symbol(const Elf64_Sym *symbol, const struct allocator *allocator) {
    for (const Elf64_Phdr *at = module.segments; at < module.segments + module.header.e_phnum;
         at++) {
        uint64_t within = symbol->st_value - at->p_vaddr;
        uint64_t address = module.range.start + at->p_offset + within - module.offset;
        if (at->p_type == PT_LOAD && within < at->p_filesz && is_within(module.range, address))
            add_function(address, allocator);
    }
}

static void scan_symbols(const Elf64_Shdr *table) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)module.piece;
    for (uint64_t done = 0, bytes; done < table->sh_size && module.matches.used; done += bytes) {
        bytes = MIN(table->sh_size - done, PIECE_BYTES);
        if (!read_at(module.piece, bytes, table->sh_offset + done))
            return;
        for (const Elf64_Sym *at = symbols; at < symbols + bytes / sizeof *at; at++) {
            bool is_function = ELF64_ST_TYPE(at->st_info) == STT_FUNC && at->st_shndx != SHN_UNDEF;
            const struct allocator *allocator = is_function ? allocator_named(at->st_name) : NULL;
            if (allocator)
                add_symbol(at, allocator);
        }
    }
}

static bool is_program(void) {
    bool has_interpreter = false;
    for (size_t i = 0; i < module.header.e_phnum; i++)
        has_interpreter |= module.segments[i].p_type == PT_INTERP;
    return has_interpreter || module.header.e_type == ET_EXEC;
}

/* A program in Go may have the C library's allocator too, and hardly use it. */
static bool is_in_go(const Elf64_Shdr *section) {
    static const char wanted[] = ".go.buildinfo";
    char name[sizeof wanted];
    Elf64_Shdr strings;
    return section->sh_type == SHT_PROGBITS && section->sh_flags & SHF_WRITE && is_program() &&
           read_section(&strings, module.header.e_shstrndx) &&
           read_at(name, sizeof name, strings.sh_offset + section->sh_name) &&
           memcmp(name, wanted, sizeof name) == 0;
}

static void search_sections(void) {
    Elf64_Shdr section, strings;
    for (size_t i = 0; i < module.header.e_shnum && read_section(&section, i); i++) {
        if (is_in_go(&section))
            lose(TR_HEAP_OF_GO);
        search.has_loader |= section.sh_type == SHT_DYNSYM && section.sh_size > sizeof(Elf64_Sym);
        if ((section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM) &&
            read_section(&strings, section.sh_link)) {
            scan_strings(&strings);
            scan_symbols(&section);
        }
    }
}

static void search_file(int descriptor, struct searched mapping, uint64_t offset) {
    Elf64_Ehdr *header = &module.header;
    append(&search.mappings, &mapping, sizeof mapping);
    module.descriptor = descriptor;
    module.range = mapping.range;
    module.offset = offset;
    if (read_at(header, sizeof *header, 0) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
        header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_phnum <= MOST_SEGMENTS &&
        read_at(module.segments, header->e_phnum * sizeof *module.segments, header->e_phoff))
        search_sections();
}

/* --- Mappings --------------------------------------------------------------------------------- */

void allocators_note_file(int descriptor, struct tr_range range, uint64_t offset) {
    struct stat file = {0};
    if (!search.is_on)
        return;
    allocators_forget(range);
    if (!stat_descriptor(descriptor, &file))
        lose(TR_HEAP_UNREADABLE);
    if (S_ISREG(file.st_mode))
        search_file(descriptor, (struct searched){range, file.st_ino}, offset);
    heap_note_loss(search.loss);
}

/* The program's own file can still be reached once it is deleted. */
static const char *path_in(const struct maps_line *line) {
    static const char own[] = "/proc/thread-self/exe";
    const char *start = line->text, *end = line->text + line->length - 1;
    while (start < end && *start != '/')
        start++;
    size_t length = (size_t)(end - start);
    if (KERNEL(readlink, own, module.piece, PIECE_BYTES) == (long)length &&
        memcmp(module.piece, start, length) == 0)
        return own;
    module.piece[length] = '\0';
    return memcpy(module.piece, start, length);
}

static bool has_searched(const struct maps_line *line) {
    FOR_ALL(struct searched, mapping, search.mappings) {
        if (is_within(mapping->range, line->range.start) && mapping->range.end >= line->range.end &&
            (mapping->inode == line->inode || !engine.has_native_threads))
            return true;
    }
    return false;
}

/* Shared code is a JIT compiler's. A device is never opened. */
void allocators_note_line(const struct maps_line *line) {
    struct stat file = {0};
    if (!search.is_on || !line->is_executable || !line->has_file || line->is_shared ||
        has_searched(line))
        return;
    const char *path = path_in(line);
    if (KERNEL(stat, path, &file) == 0 && !S_ISREG(file.st_mode))
        return;
    long descriptor = KERNEL(open, path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        allocators_forget(line->range);
        search_file((int)descriptor, (struct searched){line->range, line->inode}, line->offset);
        KERNEL(close, descriptor);
    } else {
        lose(TR_HEAP_UNREADABLE);
    }
    heap_note_loss(search.loss);
}

static bool visit_line(const struct maps_line *line, void *unused) {
    (void)unused;
    allocators_note_line(line);
    return true;
}

void allocators_search(void) {
    ASSERT(engine_is_locked());
    search.is_on = true;
    for (const struct name *name = names; name < names + LENGTH(names); name++)
        search.has_name[hash_ending(name->text + strlen(name->text))] = true;
    if (!maps_read(visit_line, NULL))
        lose(TR_HEAP_UNREADABLE);
}

void allocators_reset(void) {
    search.is_on = search.has_allocator = search.has_loader = false;
    search.loss = TR_HEAP_FOUND;
    search.functions.used = search.mappings.used = 0;
}

enum tr_heap_loss allocators_loss(bool is_final) {
    bool may_come = search.has_loader && !is_final;
    return search.loss ?: search.has_allocator || may_come ? TR_HEAP_FOUND : TR_HEAP_NOT_FOUND;
}
