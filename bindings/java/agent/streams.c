#include "agent.h"

#include <fcntl.h>
#include <unistd.h>

static int kept[3];

void th_streams_keep(void) {
    for (int stream = 0; stream < 3; stream++)
        kept[stream] = fcntl(stream, F_DUPFD_CLOEXEC, 3);
}

void th_streams_restore(void) {
    for (int stream = 0; stream < 3; stream++)
        dup2(kept[stream], stream);
}

/* A device can be neither rewound nor emptied, and needs neither. */
void th_streams_rewind(bool empties_output) {
    lseek(kept[STDIN_FILENO], 0, SEEK_SET);
    if (empties_output && ftruncate(kept[STDOUT_FILENO], 0) == 0)
        lseek(kept[STDOUT_FILENO], 0, SEEK_SET);
}

void th_streams_mute(void) {
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    close(nowhere);
}
