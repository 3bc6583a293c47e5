#include "node.h"

#include "bench/words.h"
#include "cli.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_node(const char *name) {
    return strcmp(name, "node") == 0 || strcmp(name, "nodejs") == 0;
}

/* V8 takes both hyphens and underscores. */
static bool is_about_logs(const char *text) {
    static const char *const options[] = {"--perf-", "--perf_", "--prof", "--log"};
    for (size_t i = 0; text && i < LENGTH(options); i++)
        if (strstr(text, options[i]))
            return true;
    return false;
}

/* V8 aborts if it cannot write its map, as when another user has left one with the same id. */
static bool can_write_any_map(void) {
    glob_t maps = {0};
    bool can_write = access("/tmp", W_OK) == 0;
    glob("/tmp/perf-*.map", GLOB_NOSORT, NULL, &maps);
    struct stat status;
    for (size_t i = 0; can_write && i < maps.gl_pathc; i++)
        can_write = lstat(maps.gl_pathv[i], &status) != 0 || status.st_uid == geteuid();
    globfree(&maps);
    return can_write;
}

/* V8 then also writes a log, which the last two options send to a file with no name. Given a device
 * such as /dev/null, it would write that to stdout. */
char **node_names_command(struct th_arena *arena, char *const *command) {
    if (!is_node(basename(command[0])) || is_about_logs(getenv("NODE_OPTIONS")) ||
        !can_write_any_map())
        return NULL;
    for (char *const *word = command + 1; *word; word++)
        if (is_about_logs(*word)) /* then the files are the user's */
            return NULL;
    struct th_words words = {0};
    th_words_add(arena, &words, command[0]);
    th_words_add(arena, &words, "--perf-basic-prof");
    th_words_add(arena, &words, "--logfile=+");
    th_words_add(arena, &words, "--no-logfile-per-isolate");
    th_words_add_all(arena, &words, command + 1);
    return words.at;
}

void node_names_remove(pid_t node, const struct th_recording *recording) {
    remove_perf_map(node);
    for (uint32_t i = 0; i < recording->threads.count; i++) {
        const struct th_sampled_thread *thread = th_row(&recording->threads, i);
        if (strncmp(thread->name, "node", strlen("node")) == 0)
            remove_perf_map(thread->pid);
    }
}
