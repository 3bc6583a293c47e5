#include "bench/input.h"

#include "base/error.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_BYTES = 64 << 10, MOST_RECORDED_BYTES = 1 << 30, NO_TIMEOUT = -1 };

void th_input_open(struct th_input *input) {
    struct stat file = {0};
    fstat(STDIN_FILENO, &file);
    *input = (struct th_input){.stand_in = -1, .writing_end = -1, .stop = -1, .signals = -1};
    if (isatty(STDIN_FILENO))
        input->kind = INPUT_TERMINAL;
    else if (S_ISFIFO(file.st_mode))
        input->kind = INPUT_PIPE;
    else if (S_ISSOCK(file.st_mode))
        input->kind = INPUT_SOCKET;
    else if ((input->file_offset = lseek(STDIN_FILENO, 0, SEEK_CUR)) >= 0)
        input->kind = INPUT_FILE;
}

static bool is_recorded(const struct th_input *input) {
    return input->kind == INPUT_PIPE || input->kind == INPUT_SOCKET;
}

static void close_once(int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

/* ---- The feeder. Its functions return false once the run is over. ---- */

static bool await(const struct th_input *input, int descriptor, short events, int timeout_ms) {
    struct pollfd both[] = {{descriptor, events, 0}, {input->stop, POLLIN, 0}};
    while (poll(both, LENGTH(both), timeout_ms) < 0 && errno == EINTR)
        continue;
    return !both[1].revents;
}

/* We hold the reading end too, so a write cannot raise SIGPIPE. */
static bool send_all(const struct th_input *input, const char *bytes, size_t length) {
    for (size_t sent = 0; sent < length;) {
        if (!await(input, input->writing_end, POLLOUT, NO_TIMEOUT))
            return false;
        ssize_t more = write(input->writing_end, bytes + sent, length - sent);
        sent += (size_t)MAX(more, 0);
    }
    return true;
}

/* After a failure the run in hand still gets all of its input. */
static void record(struct th_input *input, const char *bytes, size_t length) {
    size_t needed = input->recorded_bytes + length;
    if (!input->error && needed > MOST_RECORDED_BYTES)
        input->error = EFBIG;
    if (!input->error && needed > input->room_bytes) {
        input->room_bytes = MIN(2 * needed, MOST_RECORDED_BYTES);
        char *larger = realloc(input->recording, input->room_bytes);
        input->recording = larger ?: input->recording;
        input->error = larger ? 0 : ENOMEM;
    }
    if (input->error)
        return;
    memcpy(input->recording + input->recorded_bytes, bytes, length);
    input->recorded_bytes = needed;
}

/* Copies to the command what is waiting in our stdin, and leaves it there too. */
static size_t lend(const struct th_input *input, char *chunk) {
    ssize_t length = input->kind == INPUT_PIPE
                         ? tee(STDIN_FILENO, input->writing_end, CHUNK_BYTES, SPLICE_F_NONBLOCK)
                         : recv(STDIN_FILENO, chunk, CHUNK_BYTES, MSG_PEEK | MSG_DONTWAIT);
    if (input->kind == INPUT_SOCKET && length > 0)
        length = write(input->writing_end, chunk, (size_t)length);
    return (size_t)MAX(length, 0);
}

/* Only SIGIO tells of a read from a pipe that is not full. Linux 5.5 to 5.13 do not send it. */
static bool await_first_read(const struct th_input *input, size_t lent_bytes) {
    enum { LOOK_EVERY_MS = 20 };
    fcntl(input->writing_end, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()});
    fcntl(input->writing_end, F_SETFL, O_NONBLOCK | O_ASYNC);
    for (int unread;
         ioctl(input->writing_end, FIONREAD, &unread) == 0 && (size_t)unread == lent_bytes;) {
        struct signalfd_siginfo signal;
        if (read(input->signals, &signal, sizeof signal) < 0 &&
            !await(input, input->signals, POLLIN, LOOK_EVERY_MS))
            return false;
    }
    fcntl(input->writing_end, F_SETFL, O_NONBLOCK);
    return true;
}

/* Nothing is taken from our stdin until the command reads, since it may be meant for another, as
 * in the body of a shell's `while read` loop. */
static void pass_on_more(struct th_input *input) {
    char chunk[CHUNK_BYTES];
    while (!input->has_ended && await(input, STDIN_FILENO, POLLIN, NO_TIMEOUT)) {
        size_t lent_bytes = input->recorded_bytes || input->error ? 0 : lend(input, chunk);
        if (lent_bytes && !await_first_read(input, lent_bytes))
            return;
        ssize_t length = read(STDIN_FILENO, chunk, lent_bytes ?: sizeof chunk);
        input->has_ended = length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR);
        if (length <= 0)
            continue;
        record(input, chunk, (size_t)length);
        if (!lent_bytes && !send_all(input, chunk, (size_t)length))
            return;
    }
}

static void *feed(void *context) {
    struct th_input *input = context;
    if (send_all(input, input->recording, input->recorded_bytes))
        pass_on_more(input);
    close_once(&input->writing_end);
    return NULL;
}

/* ---- A run ---- */

static int fail_to_provide(void) {
    return th_fail_errno("cannot give the command its standard input");
}

static int make_stand_in(struct th_input *input) {
    int ends[2];
    if (input->kind == INPUT_TERMINAL) {
        input->stand_in = memfd_create("tallyho-input", MFD_CLOEXEC);
        if (input->stand_in >= 0) /* a read will set its time of access */
            futimens(input->stand_in, (struct timespec[2]){{0}});
    } else if (pipe2(ends, O_CLOEXEC) == 0) {
        input->stand_in = ends[0];
        close(ends[1]);
    }
    snprintf(input->stand_in_path, sizeof input->stand_in_path, "/proc/%d/fd/%d", getpid(),
             input->stand_in);
    return input->stand_in < 0 ? fail_to_provide() : 0;
}

int th_input_prepare(struct th_input *input, const char **path) {
    *path = NULL;
    if (input->error)
        return FAIL(input->error,
                    "the command's standard input cannot be given to it again, since %s; save it "
                    "in a file, and redirect from that",
                    input->error == EFBIG ? "it is over 1 GiB" : "there is no memory to keep it");
    if (input->kind == INPUT_FILE && lseek(STDIN_FILENO, input->file_offset, SEEK_SET) < 0)
        return th_fail_errno("cannot wind the command's standard input back");
    if (input->kind == INPUT_FILE || input->kind == INPUT_AS_IT_IS)
        return 0;
    *path = input->stand_in_path;
    return input->stand_in < 0 ? make_stand_in(input) : 0;
}

/* The feeder inherits our mask, and no child of ours does. */
int th_input_start(struct th_input *input) {
    if (!is_recorded(input))
        return 0;
    sigset_t on_read;
    sigemptyset(&on_read);
    sigaddset(&on_read, SIGIO);
    pthread_sigmask(SIG_BLOCK, &on_read, NULL);
    if ((input->writing_end = open(input->stand_in_path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)) < 0 ||
        (input->stop = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (input->signals = signalfd(-1, &on_read, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return fail_to_provide();
    errno = pthread_create(&input->feeder, NULL, feed, input);
    input->is_feeding = errno == 0;
    return input->is_feeding ? 0 : fail_to_provide();
}

void th_input_stop(struct th_input *input) {
    if (!is_recorded(input))
        return;
    if (input->is_feeding) {
        eventfd_write(input->stop, 1);
        pthread_join(input->feeder, NULL);
    }
    input->is_feeding = false;
    close_once(&input->writing_end);
    close_once(&input->stand_in);
    close_once(&input->stop);
    close_once(&input->signals);
}

bool th_input_missed_terminal(const struct th_input *input) {
    struct stat file;
    return input->kind == INPUT_TERMINAL && fstat(input->stand_in, &file) == 0 &&
           file.st_atime != 0;
}

void th_input_close(struct th_input *input) {
    th_input_stop(input);
    close_once(&input->stand_in);
    free(input->recording);
}
