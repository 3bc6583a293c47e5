#include "python/objects.h"

/* ---- Memory ---- */

enum { PAGE_BYTES = 4096, HEADER_BYTES = LARGEST_OFFSET + 8, UNIT_BYTES = 2 };
enum { LONGEST_TEXT = 1024, LONGEST_CODE = 1 << 20 };

/* Either of the thread and its process's first may have ended. */
static size_t fetch(const struct th_python_memory *memory, uint64_t address, void *bytes,
                    size_t size) {
    if (address < PAGE_BYTES || address >> 56)
        return 0;
    return th_memory_read(memory->tid, address, bytes, size)
               ?: memory->tid != memory->pid ? th_memory_read(memory->pid, address, bytes, size)
                                             : 0;
}

/* The start of an object. What is not mapped reads as 0. */
struct header {
    uint8_t bytes[HEADER_BYTES];
};

static struct header header_at(const struct th_python_memory *memory, uint64_t address) {
    struct header header = {0};
    fetch(memory, address, header.bytes, sizeof header.bytes);
    return header;
}

static uint64_t number_in(const uint8_t *bytes, size_t offset, size_t width) {
    uint64_t number = 0;
    return memcpy(&number, bytes + offset, width), number;
}

static uint64_t word_in(const uint8_t *bytes, size_t offset) {
    return number_in(bytes, offset, sizeof(uint64_t));
}

static uint64_t word_at(const struct th_python_memory *memory, uint64_t address) {
    uint64_t word = 0;
    fetch(memory, address, &word, sizeof word);
    return word;
}

/* ---- Text ---- */

static char *put_utf8(char *end, uint32_t letter) {
    /* Python has a surrogate for each byte of a file's name that is not UTF-8. */
    if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) {
        *end = (char)letter;
        return end + 1;
    }
    int more = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
    *end++ = (char)(0xff80 >> more | letter >> 6 * more);
    while (more-- > 0)
        *end++ = (char)(0x80 | (letter >> 6 * more & 0x3f));
    return end;
}

/* Of a compact str, as the compiler makes them. One that is not ASCII has more fields first. */
static bool read_text(const struct th_python_memory *memory, uint64_t address,
                      char text[4 * LONGEST_TEXT + 1]) {
    enum { STATE = 32, IS_COMPACT = 0x20, IS_ASCII = 0x40 };
    struct header header = header_at(memory, address);
    uint8_t state = header.bytes[STATE], letters[4 * LONGEST_TEXT];
    uint64_t length = word_in(header.bytes, OBJECT_SIZE), width = state >> 2 & 7;
    size_t start = memory->build->layout.ascii_text;
    start += state & IS_ASCII ? 0 : memory->build->minor == 11 ? 24 : 16;
    if (!(state & IS_COMPACT) || (width != 1 && width != 2 && width != 4) || length == 0 ||
        length > LONGEST_TEXT ||
        fetch(memory, address + start, letters, length * width) != length * width)
        return false;
    for (size_t i = 0; i < length; i++) {
        uint32_t letter = (uint32_t)number_in(letters, i * width, width);
        if (letter == 0 || letter > 0x10ffff)
            return false;
        text = put_utf8(text, letter);
    }
    *text = '\0';
    return true;
}

/* ---- Lines ----
 * An entry of co_linetable covers up to 8 units. Only its first byte has the top bit, and that says
 * in what form the change of line comes. */

enum { FORM_ONE_LINE = 10, FORM_NO_COLUMNS = 13, FORM_LONG = 14, FORM_NO_LINE = 15 };

static uint32_t signed_varint(const uint8_t *at, const uint8_t *end) {
    uint32_t number = 0;
    for (unsigned shift = 0; at < end && shift < 32; shift += 6) {
        number |= (uint32_t)(*at & 0x3f) << shift;
        if (!(*at++ & 0x40))
            break;
    }
    return number & 1 ? -(number >> 1) : number >> 1;
}

static void decode_lines(const uint8_t *at, const uint8_t *end, struct th_code *code) {
    for (uint32_t line = code->first_line, unit = 0; at < end; at++) {
        unsigned form = *at >> 3 & 0xf;
        if (!(*at & 0x80))
            continue;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += signed_varint(at + 1, end);
        else if (form >= FORM_ONE_LINE && form != FORM_NO_LINE)
            line += form - FORM_ONE_LINE;
        for (unsigned i = 0; i <= (*at & 7u) && unit < code->units; i++)
            code->lines[unit++] = form == FORM_NO_LINE ? 0 : line;
    }
}

static bool read_lines(const struct th_python_memory *memory, uint64_t table,
                       struct th_code *code) {
    enum { BYTES_START = 32 };
    uint64_t length = word_at(memory, table + OBJECT_SIZE);
    uint8_t *bytes = length <= (uint64_t)8 * LONGEST_CODE ? malloc(length + 1) : NULL;
    free(code->lines);
    code->lines = calloc(code->units, sizeof *code->lines);
    bool is_read =
        bytes && code->lines && fetch(memory, table + BYTES_START, bytes, length) == length;
    if (is_read)
        decode_lines(bytes, bytes + length, code);
    free(bytes);
    return is_read;
}

/* ---- Code objects ---- */

/* A program that compiles as it runs gets the same addresses again and again, even for the names.
 * So those are read again at first, and an address must go unchanged for longer after each change.
 */
enum { CAREFUL_ROUNDS = 16, ROUNDS_PER_CHANGE = 4 };

static uint64_t code_type(const struct th_python_memory *memory) {
    return memory->build->code_type + memory->bias;
}

/* From 3.12 on, each code object has a number of its own. Before, it has a count of its first runs,
 * and one that has had none cannot be in a sample. */
static uint64_t version_of(const struct th_python_memory *memory, const struct header *header) {
    enum { WARMUP = 52, NEVER_RUN = (uint16_t)-8, VERSION_BEFORE_FILE = 20 };
    if (memory->build->minor == 11)
        return number_in(header->bytes, WARMUP, sizeof(uint16_t)) != NEVER_RUN;
    size_t offset = MAX(memory->build->layout.code_file, VERSION_BEFORE_FILE) - VERSION_BEFORE_FILE;
    return 1 + number_in(header->bytes, offset, sizeof(uint32_t));
}

/* 0 if it is no code object. The allocator puts a link or 0 over a freed one's reference count. */
static uint64_t identity_of(const struct th_python_memory *memory, const struct header *header) {
    const struct th_python_layout *layout = &memory->build->layout;
    const uint16_t words[] = {OBJECT_SIZE, layout->code_file, layout->code_name,
                              layout->code_lines};
    uint64_t hash = number_in(header->bytes, layout->code_first_line, sizeof(uint32_t));
    uint64_t count = word_in(header->bytes, 0), version = version_of(memory, header);
    count = memory->build->minor >= 14 ? count & ~(UINT64_C(0xffff) << 48) : count; /* flags */
    if (word_in(header->bytes, OBJECT_TYPE) != code_type(memory) || count == 0 || count >> 33 ||
        word_in(header->bytes, OBJECT_SIZE) - 1 >= LONGEST_CODE / UNIT_BYTES || !version)
        return 0;
    hash ^= version << 32;
    for (size_t i = 0; i < LENGTH(words); i++)
        hash = (hash ^ word_in(header->bytes, words[i])) * UINT64_C(0x9e3779b97f4a7c15);
    return hash | 1;
}

static bool read_code(struct th_python_memory *memory, const struct header *header,
                      struct th_code *code) {
    enum { FLAGS = 48, FUNCTION_FLAG = 1, GENERATOR_FLAGS = 0x20 | 0x80 | 0x200 };
    const struct th_python_layout *layout = &memory->build->layout;
    uint64_t identity = identity_of(memory, header), address = code->key.high;
    uint32_t first_line = (uint32_t)number_in(header->bytes, layout->code_first_line, 4);
    char file[4 * LONGEST_TEXT + 1], name[4 * LONGEST_TEXT + 1];
    if (!read_text(memory, word_in(header->bytes, layout->code_file), file) ||
        !read_text(memory, word_in(header->bytes, layout->code_name), name))
        return false;
    struct th_place function = th_script_function(memory->modules, file, name, first_line);
    if (identity == code->identity && function.module == code->function.module &&
        function.address == code->function.address)
        return true;
    *code = (struct th_code){code->key,
                             ++memory->serials,
                             .round = code->round,
                             .changes = code->changes + (code->serial != 0),
                             .is_generator = number_in(header->bytes, FLAGS, 4) & GENERATOR_FLAGS,
                             .is_function = number_in(header->bytes, FLAGS, 4) & FUNCTION_FLAG,
                             .function = function,
                             .first_line = first_line,
                             .units = (uint32_t)word_in(header->bytes, OBJECT_SIZE),
                             .lines = code->lines};
    if (!read_lines(memory, word_in(header->bytes, layout->code_lines), code))
        return false;
    struct header again = header_at(memory, address);
    uint64_t end = address + layout->code_bytecode + (uint64_t)UNIT_BYTES * code->units;
    code->identity = identity_of(memory, &again) == identity ? identity : 0;
    return code->identity &&
           !th_ranges_put(&memory->bytecode, (struct th_range){address, end, address, NULL});
}

static struct th_code *code_at(struct th_python_memory *memory, uint64_t address) {
    memory->codes.row_bytes = sizeof(struct th_code);
    struct th_code *code = th_row_enter(&memory->codes, (struct th_key){address, 0});
    if (code && code->round != memory->round) {
        struct header header = header_at(memory, address);
        uint64_t identity = identity_of(memory, &header);
        bool is_settled = identity == code->identity && code->rounds >= CAREFUL_ROUNDS;
        code->round = memory->round;
        code->is_valid = identity && (is_settled || read_code(memory, &header, code));
        code->identity = code->is_valid ? code->identity : 0;
        code->rounds += code->is_valid;
    }
    return code && code->is_valid && code->rounds > ROUNDS_PER_CHANGE * code->changes ? code : NULL;
}

/* The bytecode is the end of its object, so the type is not far below. */
static uint64_t seek_code(const struct th_python_memory *memory, uint64_t instruction) {
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)], page = instruction - instruction % PAGE_BYTES;
    for (; instruction - page < LONGEST_CODE / 8 &&
           fetch(memory, page, words, sizeof words) == sizeof words;
         page -= PAGE_BYTES)
        for (size_t i = MIN(LENGTH(words), (instruction - page) / sizeof *words); i-- > 0;)
            if (words[i] == code_type(memory))
                return page + i * sizeof *words - OBJECT_TYPE;
    return 0;
}

/* Beyond the code's units unless the instruction is one of them. */
static uint64_t unit_of(const struct th_python_memory *memory, const struct th_code *code,
                        uint64_t instruction) {
    return (instruction - code->key.high - memory->build->layout.code_bytecode) / UNIT_BYTES;
}

const struct th_code *th_code_holding(struct th_python_memory *memory, uint64_t instruction) {
    const struct th_range *known = th_ranges_find(&memory->bytecode, instruction);
    const struct th_code *code = known ? code_at(memory, known->offset) : NULL;
    if (!code || unit_of(memory, code, instruction) >= code->units) {
        uint64_t address = seek_code(memory, instruction);
        code = address ? code_at(memory, address) : NULL;
    }
    return code && unit_of(memory, code, instruction) < code->units ? code : NULL;
}

void th_python_memory_clear(struct th_python_memory *memory) {
    for (uint32_t i = 0; i < memory->codes.count; i++)
        free(((struct th_code *)th_row(&memory->codes, i))->lines);
    th_rows_free(&memory->codes);
    th_ranges_clear(&memory->bytecode);
}

/* ---- Frames ---- */

/* From 3.14 on, the low bits of a reference say how it is counted. */
#define POINTER_BITS (~UINT64_C(7))

bool th_frame_name(struct th_python_memory *memory, struct th_python_frame *frame) {
    const struct th_code *code = code_at(memory, frame->code);
    if (!code)
        return false;
    uint64_t unit = unit_of(memory, code, frame->instruction);
    frame->is_generator = code->is_generator;
    frame->serial = code->serial;
    frame->function = code->function;
    frame->line = unit < code->units ? code->lines[unit] : 0;
    return true;
}

bool th_frame_has_same_code(const struct th_python_memory *memory,
                            const struct th_python_frame *frame) {
    const struct th_code *code = th_row_find(&memory->codes, (struct th_key){frame->code, 0});
    struct header header = header_at(memory, frame->code);
    return code && code->identity == identity_of(memory, &header);
}

uint64_t th_frame_code(const struct th_python_memory *memory, uint64_t frame) {
    return word_at(memory, frame + memory->build->layout.frame_code) & POINTER_BITS;
}

/* A frame's callers mostly lie just below it, so one read gets them as they were at one moment. */
struct window {
    uint64_t start, length;
    uint8_t bytes[PAGE_BYTES + HEADER_BYTES];
};

static const uint8_t *frame_at(const struct th_python_memory *memory, struct window *window,
                               uint64_t address) {
    const struct th_python_layout *layout = &memory->build->layout;
    uint64_t size = 8 + MAX(MAX(layout->frame_previous, layout->frame_code),
                            MAX(layout->frame_instruction, layout->frame_owner - 7));
    if (address < window->start || address - window->start + size > window->length) {
        window->start = address - address % PAGE_BYTES;
        window->length = fetch(memory, window->start, window->bytes, address % PAGE_BYTES + size);
    }
    return address % 8 == 0 && address - window->start + size <= window->length
               ? window->bytes + (address - window->start)
               : NULL;
}

static uint64_t current_frame(const struct th_python_memory *memory, uint64_t state) {
    uint64_t frame = word_at(memory, state + memory->build->layout.thread_frame);
    unsigned minor = memory->build->minor;
    return minor >= 13 ? frame : word_at(memory, frame + (minor == 11 ? 8 : 0));
}

/* In 3.11 an entry frame says so, in the byte before its owner. Later it has for a caller a frame
 * on the C stack, which runs no code of the program. */
size_t th_thread_frames(const struct th_python_memory *memory, uint64_t state,
                        struct th_python_frame *frames, size_t room) {
    enum { FIRST_OWNER_IN_C = 3 };
    const struct th_python_layout *layout = &memory->build->layout;
    struct window window;
    size_t count = 0;
    window.start = window.length = 0;
    for (uint64_t at = current_frame(memory, state), steps = 0; at; steps++) {
        const uint8_t *frame = frame_at(memory, &window, at);
        if (!frame || count == room || steps == 2 * room)
            return 0;
        if (frame[layout->frame_owner] < FIRST_OWNER_IN_C)
            frames[count++] = (struct th_python_frame){
                at, word_in(frame, layout->frame_code) & POINTER_BITS,
                word_in(frame, layout->frame_instruction),
                .is_entry = memory->build->minor == 11 && frame[layout->frame_owner - 1]};
        else if (count > 0)
            frames[count - 1].is_entry = true;
        at = word_in(frame, layout->frame_previous);
    }
    for (size_t i = 0; i < count / 2; i++) {
        struct th_python_frame inner = frames[i];
        frames[i] = frames[count - 1 - i];
        frames[count - 1 - i] = inner;
    }
    return count > 0 && frames[0].is_entry ? count : 0;
}

/* The state's current chunk of frames is followed by where they end, and where it does. */
uint64_t th_thread_id(const struct th_python_memory *memory, uint64_t state, uint64_t frame,
                      bool *owns_frame) {
    enum { LARGEST_CHUNK = 1 << 20 };
    const struct th_python_layout *layout = &memory->build->layout;
    uint8_t bytes[HEADER_BYTES + 16] = {0};
    fetch(memory, state, bytes, sizeof bytes);
    uint64_t chunk = word_in(bytes, layout->thread_chunk);
    uint64_t top = word_in(bytes, layout->thread_chunk + 8);
    uint64_t limit = word_in(bytes, layout->thread_chunk + 16);
    bool is_state = chunk > 0 && chunk < top && top <= limit && limit - chunk <= LARGEST_CHUNK;
    *owns_frame = is_state && chunk < frame && frame < limit;
    return is_state ? word_in(bytes, layout->thread_id) : 0;
}
