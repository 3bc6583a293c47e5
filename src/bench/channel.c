#include "bench/channel.h"

#include "base/shortage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LONGEST_BYTES = 16 << 20 };

static bool transfer(int channel, void *bytes, size_t length, bool sends) {
    for (char *at = bytes, *end = at + length; at < end;) {
        ssize_t done = sends ? send(channel, at, (size_t)(end - at), MSG_NOSIGNAL)
                             : recv(channel, at, (size_t)(end - at), 0);
        if (done == 0 || (done < 0 && errno != EINTR))
            return false;
        at += done > 0 ? done : 0;
    }
    return true;
}

bool th_channel_send(int channel, json_t *message) {
    char *text = th_shortage() == ENOMEM ? NULL : json_dumps(message, JSON_COMPACT);
    size_t length = text ? strlen(text) : 0;
    bool is_sent = text && transfer(channel, &length, sizeof length, true) &&
                   transfer(channel, text, length, true);
    free(text);
    json_decref(message);
    return is_sent;
}

json_t *th_channel_receive(int channel) {
    size_t length;
    if (!transfer(channel, &length, sizeof length, false) || length > LONGEST_BYTES)
        return NULL;
    char *text = malloc(length + 1);
    json_t *message =
        text && transfer(channel, text, length, false) ? json_loadb(text, length, 0, NULL) : NULL;
    free(text);
    return message;
}
