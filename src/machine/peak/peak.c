#include "machine/peak/peak.h"

#include "base/error.h"
#include "base/files.h"
#include "base/output.h"
#include "base/rows.h"
#include "base/shortage.h"
#include "base/text.h"
#include "machine/cpu.h"
#include "markers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* ---- The cache ---- */

/* Raise this when the way of measuring changes. */
enum { METHOD = 1 };

/* Not the host's name, so that like machines with one home folder share a file. */
static void describe(const struct th_allowed_cores *allowed, char *text, size_t size) {
    char name[64], design[64];
    struct th_cpu_id id;
    uint64_t bytes[LEVELS];
    th_cpu_name(name, sizeof name);
    th_cpu_identify(th_cpus_next(&allowed->fastest, -1), &id);
    th_cpu_id_words(&id, design, sizeof design);
    th_trials_cache_bytes(bytes);
    snprintf(text, size,
             "%s, %s, %s, %ld CPUs, %" PRIu64 " kHz, caches %" PRIu64 " %" PRIu64 " %" PRIu64
             ", method %d",
             th_is_plain(name) && !strpbrk(name, "\"\\") ? name : "", design,
             th_kernel_widest()->name, sysconf(_SC_NPROCESSORS_ONLN), allowed->top_khz,
             bytes[LEVEL_L1D], bytes[LEVEL_L2], bytes[LEVEL_LLC], METHOD);
}

static void locate(struct th_peak_cache *cache, const char *subject,
                   const struct th_allowed_cores *allowed) {
    describe(allowed, cache->machine, sizeof cache->machine);
    char name[NAME_MAX];
    snprintf(name, sizeof name, "%s-%016" PRIx64 ".json", subject, th_hash_text(cache->machine));
    th_cache_path(cache->path, name);
}

void th_peak_cache_locate(struct th_peak_cache *cache, const char *subject) {
    struct th_allowed_cores allowed;
    th_allowed_cores_find(&allowed);
    locate(cache, subject, &allowed);
}

static bool is_own_file(const struct stat *status) {
    return S_ISREG(status->st_mode) && status->st_uid == geteuid();
}

/* The file, for printf() and for scanf(), to which each stretch of white space means any or none.
 * Zeros stand for what was not measured. */
#define CACHE_FORMAT(KERNEL, MACHINE, WORD, REAL)                                                  \
    "{\n"                                                                                          \
    "  \"kernel\": \"" KERNEL "\",\n"                                                              \
    "  \"gflops\": { \"double\": " REAL ", \"single\": " REAL " },\n"                              \
    "  \"reads\": {\n"                                                                             \
    "    \"l1d\": { \"bytes\": %" PRIu64 ", \"gb_per_second\": " REAL " },\n"                      \
    "    \"l2\": { \"bytes\": %" PRIu64 ", \"gb_per_second\": " REAL " },\n"                       \
    "    \"llc\": { \"bytes\": %" PRIu64 ", \"gb_per_second\": " REAL " },\n"                      \
    "    \"memory\": { \"gb_per_second\": " REAL " }\n"                                            \
    "  },\n"                                                                                       \
    "  \"shared_memory\": { \"cores\": %u, \"gb_per_second\": " REAL " },\n"                       \
    "  \"measured_at\": %" PRId64 ",\n"                                                            \
    "  \"busy\": " WORD ",\n"                                                                      \
    "  \"machine\": \"" MACHINE "\",\n"                                                            \
    "  \"tried_cores\": %u\n"                                                                      \
    "}\n"

/* These two need the C locale, since the program's may have a decimal comma. */
static bool parse(const struct th_peak_cache *cache, const char *text, struct th_rates *rates) {
    char busy[6], machine[sizeof cache->machine];
    int end = 0;
    *rates = (struct th_rates){0};
    /* NOLINTNEXTLINE(cert-err34-c): the values are checked below */
    sscanf(text, " " CACHE_FORMAT("%15[^\"]", "%255[^\"]", "%5[a-z]", "%lf") "%n", rates->kernel,
           &rates->gflops[TALLYHO_PRECISION_DOUBLE], &rates->gflops[TALLYHO_PRECISION_SINGLE],
           &rates->bytes[LEVEL_L1D], &rates->read_gbs[LEVEL_L1D], &rates->bytes[LEVEL_L2],
           &rates->read_gbs[LEVEL_L2], &rates->bytes[LEVEL_LLC], &rates->read_gbs[LEVEL_LLC],
           &rates->read_gbs[LEVEL_MEMORY], &rates->team_cores, &rates->team_gbs,
           &rates->measured_at, busy, machine, &rates->tried_cores, &end);
    if (end == 0 || text[end] || strcmp(machine, cache->machine) != 0)
        return false;
    rates->was_busy = strcmp(busy, "false") != 0;
    return th_rates_are_sound(rates);
}

static void format(const struct th_peak_cache *cache, const struct th_rates *rates,
                   char text[PEAK_FILE_BYTES]) {
    snprintf(text, PEAK_FILE_BYTES, CACHE_FORMAT("%s", "%s", "%s", "%#.17g"), rates->kernel,
             rates->gflops[TALLYHO_PRECISION_DOUBLE], rates->gflops[TALLYHO_PRECISION_SINGLE],
             rates->bytes[LEVEL_L1D], rates->read_gbs[LEVEL_L1D], rates->bytes[LEVEL_L2],
             rates->read_gbs[LEVEL_L2], rates->bytes[LEVEL_LLC], rates->read_gbs[LEVEL_LLC],
             rates->read_gbs[LEVEL_MEMORY], rates->team_cores, rates->team_gbs, rates->measured_at,
             rates->was_busy ? "true" : "false", cache->machine, rates->tried_cores);
}

void th_peak_cache_read(const struct th_peak_cache *cache, char text[PEAK_FILE_BYTES]) {
    *text = '\0';
    int file = open(cache->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (file < 0) {
        th_shortage_note(errno);
        return;
    }
    struct stat status;
    ssize_t length = fstat(file, &status) == 0 && is_own_file(&status)
                         ? read(file, text, PEAK_FILE_BYTES - 1)
                         : -1;
    close(file);
    text[MAX(length, 0)] = '\0';
}

/* False if the file is missing, damaged, another user's or about another machine. */
static bool peak_cache_load(const struct th_peak_cache *cache, struct th_rates *rates) {
    char text[PEAK_FILE_BYTES];
    th_peak_cache_read(cache, text);
    locale_t before = th_c_locale_enter();
    bool is_sound = parse(cache, text, rates);
    th_c_locale_leave(before);
    return is_sound;
}

int th_peak_cache_save(const struct th_peak_cache *cache, const struct th_rates *rates) {
    char text[PEAK_FILE_BYTES] = "{}\n";
    locale_t before = th_c_locale_enter();
    if (rates)
        format(cache, rates, text);
    th_c_locale_leave(before);
    return th_peak_cache_write(cache, text);
}

int th_peak_cache_write(const struct th_peak_cache *cache, const char *text) {
    /* Saving would follow a link, and wait at a pipe. */
    struct stat status;
    if (lstat(cache->path, &status) == 0 && !is_own_file(&status) && unlink(cache->path) != 0)
        return th_fail_errno("cannot replace \"%s\"", cache->path);
    return th_output_save(cache->path, text, strlen(text));
}

static int wait_for_turn(int file) {
    enum { NAPS = 100 };
    for (int naps = 0; flock(file, LOCK_EX | LOCK_NB) != 0; naps++) {
        if (errno != EWOULDBLOCK || naps == NAPS)
            return -1;
        nanosleep(&(struct timespec){.tv_nsec = 20 * NS_PER_MS}, NULL);
    }
    return 0;
}

int th_peak_cache_lock(const struct th_peak_cache *cache) {
    if (!*cache->path)
        return FAIL(ENOENT, "neither XDG_CACHE_HOME nor HOME names a folder");
    int status = th_make_folders(cache->path, 2);
    if (status < 0)
        return status;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s.lock", (int)(strlen(cache->path) - strlen(".json")),
             cache->path);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600);
    if (file >= 0 && wait_for_turn(file) == 0)
        return file;
    status = th_fail_errno("cannot lock \"%s\"", path);
    if (file >= 0)
        close(file);
    return status;
}

/* ---- The peak ---- */

int th_peak_setting(void) {
    if (getauxval(AT_SECURE))
        return PEAK_OFF;
    const char *word = th_setting("TALLYHO_PEAK") ?: "auto";
    return strcmp(word, "0") == 0 ? PEAK_OFF
                                  : th_choose("TALLYHO_PEAK", word,
                                              (const char *const[]){"auto", "cached", "off", NULL});
}

void th_peak_open(struct th_machine_peak *peak) {
    th_allowed_cores_find(&peak->allowed);
    locate(&peak->cache, "peak", &peak->allowed);
    peak->is_known = peak->is_kept = peak_cache_load(&peak->cache, &peak->rates);
    peak->is_fresh = false;
}

/* Valgrind preloads its own libraries. Sanitizers do not touch the kernels. */
bool th_peak_is_slowed(void) {
    return tr_own_context() || strstr(getenv("LD_PRELOAD") ?: "", "vgpreload");
}

/* While we waited for our turn, as all but one of many MPI ranks do. */
static bool take_newer(struct th_machine_peak *peak) {
    struct th_rates rates;
    if (!peak_cache_load(&peak->cache, &rates) ||
        (peak->is_known && rates.measured_at == peak->rates.measured_at))
        return false;
    peak->rates = rates;
    peak->is_known = peak->is_kept = true;
    return true;
}

static int measure(struct th_machine_peak *peak, enum th_measurer measurer) {
    struct th_rates rates;
    int status = th_trials_run(&peak->allowed, &rates);
    if (status < 0)
        return status;
    if (measurer != MEASURER_PROGRAM)
        th_team_run(&peak->allowed, &rates);
    if (peak->is_known && (measurer != MEASURER_DOCTOR || rates.was_busy))
        th_rates_keep_best(&rates, &peak->rates);
    peak->rates = rates;
    peak->is_known = peak->is_fresh = true;
    peak->is_kept = false;
    return 0;
}

/* `lock` is what th_peak_cache_lock() gave. */
static int measure_in_turn(struct th_machine_peak *peak, enum th_measurer measurer, int lock) {
    if (measurer != MEASURER_DOCTOR && take_newer(peak))
        return 0;
    if (lock == -EWOULDBLOCK && measurer != MEASURER_DOCTOR)
        return FAIL(EBUSY, "another process is measuring it; run this again");
    /* Some network file systems have no locks, and can still keep a file. */
    bool has_folder = lock >= 0 || lock == -EWOULDBLOCK || lock == -ENOLCK || lock == -ENOSYS;
    if (measurer == MEASURER_PROGRAM &&
        (lock < 0 || th_peak_cache_save(&peak->cache, peak->is_known ? &peak->rates : NULL) < 0))
        return FAIL(EACCES,
                    "it could not be kept for the next run: %s; set XDG_CACHE_HOME to a folder of "
                    "your own, or run under `tallyho stat`",
                    tallyho_error());
    int status = measure(peak, measurer);
    if (status == 0 && has_folder)
        peak->is_kept = th_peak_cache_save(&peak->cache, &peak->rates) == 0;
    return status;
}

int th_peak_measure(struct th_machine_peak *peak, enum th_measurer measurer) {
    if (th_peak_is_slowed())
        return FAIL(
            EBUSY,
            "it cannot be measured under translation or Valgrind; run `tallyho doctor` once");
    int lock = th_peak_cache_lock(&peak->cache);
    int status = measure_in_turn(peak, measurer, lock);
    if (lock >= 0)
        close(lock);
    return status;
}

bool th_peak_recheck(const struct th_machine_peak *peak, struct th_rates *rates) {
    *rates = peak->rates;
    if (th_peak_is_slowed())
        return false;
    th_trials_raise_flops(rates);
    rates->was_busy = th_trials_machine_is_busy();
    return true;
}
