#include "base/output.h"

#include "base/error.h"
#include "base/rank.h"
#include "base/shortage.h"
#include "base/text.h"

#include <fcntl.h>
#include <libgen.h>
#include <locale.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

struct destination {
    char path[PATH_MAX]; /* with symbolic links followed, so that a rename leaves them alone */
    FILE *standard;      /* set when it is our own stdout or stderr, which must be added to */
    bool exists;
    struct stat status;
};

static int fail_to_write(const char *path) {
    return th_fail_errno("cannot write \"%s\"", path);
}

static bool is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_open_as(const struct stat *file, int descriptor) {
    struct stat other;
    return fstat(descriptor, &other) == 0 && is_same(file, &other);
}

bool th_output_is_file(const char *path, const char *other) {
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) && is_same(&a, &b);
}

/* Puts into `sibling` the path of `name` in the folder that holds `path`. */
static bool beside(char *sibling, const char *path, const char *name) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    errno = ENAMETOOLONG;
    return snprintf(sibling, PATH_MAX, "%s/%s", dirname(folder), name) < PATH_MAX;
}

/* realpath() would not do: the last link may point to a file that is yet to be made. */
static bool follow_links(char *path) {
    char target[PATH_MAX];
    for (ssize_t length; (length = readlink(path, target, sizeof target - 1)) > 0;) {
        target[length] = '\0';
        if (target[0] == '/')
            memcpy(path, target, (size_t)length + 1);
        else if (!beside(path, path, target))
            return false;
    }
    return true;
}

static bool is_replaced(const struct destination *to) {
    return !to->standard && (!to->exists || S_ISREG(to->status.st_mode));
}

static bool names_descriptor(const char *path) {
    return th_starts_with(path, "/dev/std") || th_starts_with(path, "/dev/fd/") ||
           th_starts_with(path, "/proc/self/fd/");
}

bool th_output_is_replaced(const char *path) {
    struct stat file;
    if (!*path || path[strlen(path) - 1] == '/' || strcmp(path, "-") == 0 || names_descriptor(path))
        return false;
    return stat(path, &file) != 0 || S_ISREG(file.st_mode);
}

static int locate(const char *path, struct destination *to) {
    *to = (struct destination){.standard = strcmp(path, "-") == 0 ? stdout : NULL};
    if (to->standard)
        return 0;
    if (!*path)
        return FAIL(ENOENT, "cannot write \"\": the file name is empty");
    to->exists = stat(path, &to->status) == 0;
    if (!to->exists && errno != ENOENT)
        return fail_to_write(path);
    if (path[strlen(path) - 1] == '/' || (to->exists && S_ISDIR(to->status.st_mode)))
        return FAIL(EISDIR, "cannot write \"%s\": it names a folder, not a file", path);
    if (to->exists && is_open_as(&to->status, STDOUT_FILENO))
        to->standard = stdout;
    else if (to->exists && is_open_as(&to->status, STDERR_FILENO))
        to->standard = stderr;
    else if (to->exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0)
        return fail_to_write(path);
    else if (to->exists && S_ISSOCK(to->status.st_mode))
        return FAIL(ENXIO, "cannot write \"%s\": it names a socket, not a file", path);
    snprintf(to->path, sizeof to->path, "%s", path);
    return !is_replaced(to) || follow_links(to->path) ? 0 : fail_to_write(path);
}

static bool name_draft(const struct destination *to, char *draft) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char name[64];
    snprintf(name, sizeof name, ".tallyho-%d-%ld", gettid(), now.tv_nsec);
    return beside(draft, to->path, name);
}

/* Not mkstemp(), whose file ignores the umask. */
static int create_draft(const struct destination *to, char *draft) {
    if (!name_draft(to, draft))
        return -1;
    int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (file >= 0 && to->exists)
        fchmod(file, to->status.st_mode & ACCESSPERMS);
    return file;
}

/* Why rename() would refuse to replace a file that we may write to, or NULL. */
static const char *why_irreplaceable(const struct destination *to) {
    struct statx file;
    if (statx(AT_FDCWD, to->path, 0, 0, &file) == 0 && file.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return "it is a mount point, which cannot be replaced whole; mount its folder instead";
    char path[PATH_MAX];
    struct stat folder;
    uid_t user = geteuid();
    if (user != 0 && user != to->status.st_uid && beside(path, to->path, ".") &&
        stat(path, &folder) == 0 && folder.st_mode & S_ISVTX && user != folder.st_uid)
        return "it is another user's, in a folder where only its owner may replace it";
    return NULL;
}

int th_output_check(const char *path) {
    struct destination to;
    int status = locate(path, &to);
    if (status < 0 || !is_replaced(&to))
        return status;
    const char *obstacle = to.exists ? why_irreplaceable(&to) : NULL;
    if (obstacle)
        return FAIL(EPERM, "cannot write \"%s\": %s", path, obstacle);
    char draft[PATH_MAX];
    int file = create_draft(&to, draft);
    if (file < 0)
        return fail_to_write(path);
    close(file);
    unlink(draft);
    return 0;
}

bool th_output_set_aside(const char *path, char *aside) {
    struct destination to;
    if (locate(path, &to) < 0 || !to.exists || !is_replaced(&to) || to.status.st_size == 0)
        return false;
    char draft[PATH_MAX];
    int file = create_draft(&to, draft);
    if (file < 0)
        return false;
    close(file);
    bool is_aside = name_draft(&to, aside) && link(to.path, aside) == 0;
    if (is_aside && rename(draft, to.path) == 0)
        return true;
    unlink(draft);
    if (is_aside)
        unlink(aside);
    return false;
}

/* Another program that shares the pipe or terminal may have made it non-blocking. */
static bool write_all(int file, const char *bytes, size_t length) {
    for (const char *end = bytes + length; bytes < end;) {
        errno = ENOSPC; /* for a device that takes nothing */
        ssize_t written = write(file, bytes, (size_t)(end - bytes));
        if (written > 0)
            bytes += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){file, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

/* A stream's descriptor is written directly, since stdio drops text when a write is interrupted. */
static bool write_stream(FILE *stream, const char *bytes, size_t length) {
    flockfile(stream);
    int file = fileno(stream);
    errno = 0;
    bool written = file >= 0 ? fflush(stream) == 0 && write_all(file, bytes, length)
                             : fwrite(bytes, 1, length, stream) == length && fflush(stream) == 0;
    funlockfile(stream);
    return written;
}

/* To `stream` if there is one, else to `file`. The measured program must not die of SIGPIPE or
 * SIGXFSZ because of what we write, nor be cancelled with the stream locked. */
static bool write_quietly(FILE *stream, int file, const char *bytes, size_t length) {
    sigset_t signals, before;
    int cancel_state;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    bool written = stream ? write_stream(stream, bytes, length) : write_all(file, bytes, length);
    int cause = errno;
    if (!written && (cause == EPIPE || cause == EFBIG)) {
        sigdelset(&signals, cause == EPIPE ? SIGXFSZ : SIGPIPE);
        sigtimedwait(&signals, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_setcancelstate(cancel_state, NULL);
    errno = cause;
    return written;
}

int th_output_send(FILE *stream, const char *bytes, size_t length) {
    return write_quietly(stream, -1, bytes, length) ? 0 : th_fail_errno("cannot write the output");
}

int th_output_write(int file, const char *bytes, size_t length) {
    return write_quietly(NULL, file, bytes, length) ? 0 : -errno;
}

static bool is_asked_to_end(void) {
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
            sigismember(&pending, SIGHUP) || sigismember(&pending, SIGQUIT));
}

/* A plain open() would wait for a reader past Ctrl-C, since the tool blocks signals in order to
 * pass them on to its command. */
static int open_fifo(const char *path) {
    int file;
    while ((file = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)) < 0 && errno == ENXIO) {
        if (is_asked_to_end()) {
            errno = EINTR;
            return -1;
        }
        nanosleep(&(struct timespec){.tv_nsec = 10 * NS_PER_MS}, NULL);
    }
    return file;
}

static bool sync_file(int file) {
    int status;
    while ((status = fsync(file)) != 0 && errno == EINTR)
        continue;
    return status == 0 || errno == EINVAL; /* some file systems have no such call */
}

/* ---- Saving ---- */

/* Where bytes go: to `stream`, else to `file`, else nowhere. */
struct sink {
    FILE *stream;
    int file;
    int cause; /* of the first failure, after which the rest is dropped */
    size_t length;
};

static ssize_t pour(void *cookie, const char *bytes, size_t length) {
    struct sink *sink = cookie;
    sink->length += length;
    if (!sink->cause && (sink->stream || sink->file >= 0) &&
        !write_quietly(sink->stream, sink->file, bytes, length))
        sink->cause = errno ?: EIO;
    return (ssize_t)length;
}

/* Either bytes, or a printer with all the memory that it needs. */
struct content {
    struct sink sink;
    const void *subject;
    size_t length;
    th_printer *print;
    FILE *printed;
    char *buffer;
    locale_t plain;
};

/* Whether all of it went to its sink. If not, errno says why. */
static bool fill(struct content *content) {
    if (content->print) {
        locale_t before = uselocale(content->plain);
        content->print(content->subject, content->printed);
        fflush(content->printed);
        uselocale(before);
    } else {
        pour(&content->sink, content->subject, content->length);
    }
    errno = content->sink.cause;
    return errno == 0;
}

static int fill_stream(FILE *stream, struct content *content) {
    content->sink.stream = stream;
    return fill(content) ? 0 : th_fail_errno("cannot write the output");
}

/* A network file system may report a full disk as late as close(). */
static bool fill_and_close(int file, struct content *content, bool syncs) {
    content->sink.file = file;
    bool written = fill(content) && (!syncs || sync_file(file));
    int cause = errno;
    if (close(file) != 0 && errno != EINTR && written)
        return false;
    errno = cause;
    return written;
}

static int save(const char *path, struct content *content) {
    struct destination to;
    int status = locate(path, &to);
    if (status < 0)
        return status;
    if (to.standard)
        return fill_stream(to.standard, content);

    char draft[PATH_MAX];
    bool replaced = is_replaced(&to);
    int file = replaced                      ? create_draft(&to, draft)
               : S_ISFIFO(to.status.st_mode) ? open_fifo(path)
                                             : open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (file < 0)
        return fail_to_write(path);
    if (fill_and_close(file, content, replaced) && (!replaced || rename(draft, to.path) == 0))
        return 0;
    status = fail_to_write(path);
    if (replaced)
        unlink(draft);
    return status;
}

int th_output_save(const char *path, const char *bytes, size_t length) {
    return save(path, &(struct content){.subject = bytes, .length = length});
}

/* Close it also after a failure. */
static int open_printer(struct content *content, th_printer *print, const void *subject) {
    enum { BUFFER_BYTES = 256 << 10 };
    *content = (struct content){.sink.file = -1,
                                .subject = subject,
                                .print = print,
                                .buffer = malloc(BUFFER_BYTES),
                                .plain = newlocale(LC_ALL_MASK, "C", (locale_t)0)};
    content->printed = fopencookie(&content->sink, "w", (cookie_io_functions_t){.write = pour});
    if (!th_needed(content->buffer && content->plain ? content->printed : NULL))
        return th_shortage_check();
    setvbuf(content->printed, content->buffer, _IOFBF, BUFFER_BYTES);
    __fsetlocking(content->printed, FSETLOCKING_BYCALLER);
    return 0;
}

static void close_printer(struct content *content) {
    if (content->printed)
        fclose(content->printed);
    if (content->plain)
        freelocale(content->plain);
    free(content->buffer);
}

int th_output_print(const char *path, FILE *stream, th_printer *print, const void *subject) {
    struct content content;
    int status = open_printer(&content, print, subject);
    if (status == 0)
        status = stream ? fill_stream(stream, &content) : save(path, &content);
    close_printer(&content);
    return status;
}

size_t th_output_measure(th_printer *print, const void *subject) {
    struct content content;
    if (open_printer(&content, print, subject) == 0)
        fill(&content);
    close_printer(&content);
    return content.sink.length;
}

/* ---- Names ---- */

struct name {
    char *text;
    size_t length; /* PATH_MAX once it is too long */
    bool has_rank, has_pid;
};

PRINTF(2) static void put(struct name *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(name->text + name->length, PATH_MAX - name->length, format, arguments);
    va_end(arguments);
    name->length = MIN(name->length + (size_t)length, PATH_MAX);
}

static void put_placeholder(struct name *name, char letter) {
    struct utsname system;
    name->has_rank |= letter == 'r';
    name->has_pid |= letter == 'p';
    if (letter == 'r')
        put(name, "%u", th_rank() ? th_rank()->rank : 0);
    else if (letter == 'p')
        put(name, "%d", getpid());
    else if (letter == 'h')
        put(name, "%s", uname(&system) == 0 ? system.nodename : "");
    else
        put(name, "%%");
}

/* Any other % stands for itself. */
static void put_expanded(struct name *name, const char *text, const char *end) {
    for (; text < end; text++) {
        if (text[0] == '%' && text + 1 < end && strchr("rhp%", text[1]))
            put_placeholder(name, *++text);
        else
            put(name, "%c", *text);
    }
}

static const char *extension_of(const char *pattern) {
    const char *slash = strrchr(pattern, '/'), *file = slash ? slash + 1 : pattern;
    const char *dot = strrchr(file, '.');
    return dot && dot > file ? dot : file + strlen(file);
}

int th_output_name(const char *pattern, const char *folder, char path[PATH_MAX]) {
    const char *extension = extension_of(pattern), *end = pattern + strlen(pattern);
    struct name name = {.text = path};
    *path = '\0';
    if (*folder && *pattern != '/' && strcmp(pattern, "-") != 0)
        put(&name, "%s/", folder);
    put_expanded(&name, pattern, extension);
    size_t stem_length = name.length;
    put_expanded(&name, extension, end);

    bool needs_rank = th_rank() && th_rank()->size != 1 && !name.has_rank;
    bool needs_pid = th_is_forked_child() && !name.has_pid;
    if ((needs_rank || needs_pid) && th_output_is_replaced(path)) {
        name.length = stem_length;
        if (needs_rank)
            put(&name, ".%u", th_rank()->rank);
        if (needs_pid)
            put(&name, ".%d", getpid());
        put_expanded(&name, extension, end);
    }
    if (name.length < PATH_MAX)
        return 0;
    *path = '\0';
    return FAIL(ENAMETOOLONG, "cannot write \"%.200s...\": %s", pattern,
                th_error_words(ENAMETOOLONG));
}
