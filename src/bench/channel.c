#include "bench/channel.h"

#include "base/shortage.h"
#include "result/json_write.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LONGEST_BYTES = 16 << 20 };

// clang-format off
#define RECORD struct th_jvm_reply
const struct th_shape th_jvm_reply_shape = {SHAPE("reply", MANY_LINES, NULL,
    FIELD(error, 0),
    FIELD(status, SIGNED),
    FIELD(threw, 0),
    FIELD(others_threw, 0),
    FIELD(threads_left, 0),
    ONE(run, th_run_shape, 0))};
#undef RECORD
// clang-format on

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

static bool send_message(int channel, const void *bytes, size_t length) {
    return transfer(channel, &length, sizeof length, true) &&
           transfer(channel, (void *)(uintptr_t)bytes, length, true);
}

bool th_channel_ask(int channel, const struct th_jvm_request *request) {
    if (!request)
        return send_message(channel, "", 0);
    return send_message(channel, request,
                        offsetof(struct th_jvm_request, events) + strlen(request->events.text));
}

bool th_channel_reply(int channel, const struct th_jvm_reply *reply) {
    char *text;
    size_t length;
    FILE *stream = th_memory_stream(&text, &length);
    if (!stream)
        return false;
    int status = th_json_write(&th_jvm_reply_shape, reply, NULL, stream);
    bool is_sent = fclose(stream) == 0 && status == 0 && th_shortage() != ENOMEM &&
                   send_message(channel, text, length);
    free(text);
    return is_sent;
}

void *th_channel_receive(int channel, size_t *length) {
    if (!transfer(channel, length, sizeof *length, false) || *length == 0 ||
        *length > LONGEST_BYTES)
        return NULL;
    char *message = th_needed(calloc(*length + 1, 1));
    if (message && transfer(channel, message, *length, false))
        return message;
    free(message);
    return NULL;
}
