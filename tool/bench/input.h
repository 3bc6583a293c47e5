/* Gives each run of a command the same standard input.
 *
 * A file is wound back. A pipe or a socket is recorded as the command reads it, and each run gets
 * a pipe of ours, which a thread feeds. Nobody can type the same twice, so in place of a terminal
 * the runs get an empty file. Anything else is left as it is. */
#pragma once

#include "base/common.h"

#include <pthread.h>
#include <sys/types.h>

enum th_input_kind { INPUT_AS_IT_IS, INPUT_FILE, INPUT_PIPE, INPUT_SOCKET, INPUT_TERMINAL };

struct th_input {
    enum th_input_kind kind;
    off_t file_offset;
    int stand_in; /* the empty file, or the reading end of this run's pipe; or -1 */
    char stand_in_path[48];

    /* These are the feeder's while it runs. */
    char *recording;
    size_t recorded_bytes, room_bytes;
    bool has_ended;
    int error; /* why the recording is not whole, or 0 */

    pthread_t feeder;
    bool is_feeding;
    int writing_end, stop, signals;
};

/* Looks at our own stdin, and takes nothing from it. */
void th_input_open(struct th_input *input);

/* Before each run. Sets *path to what the command must open as its stdin, or to NULL if it keeps
 * ours. Fails if this run could not get what the earlier ones did. */
int th_input_prepare(struct th_input *input, const char **path);

/* Just before the command is let go, and after we have forked any helper, which would hold the
 * pipe open. */
int th_input_start(struct th_input *input);

/* Once the command has ended. */
void th_input_stop(struct th_input *input);

/* Whether a run has tried to read what stood in for a terminal. */
bool th_input_missed_terminal(const struct th_input *input);

void th_input_close(struct th_input *input);
