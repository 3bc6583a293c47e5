#include "java_agent.h"

#include "base/error.h"
#include "base/text.h"
#include "modules.h"
#include "result/result.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>
#include <unistd.h>

bool java_is_launcher(const char *word) {
    return strcmp(basename(word), "java") == 0;
}

static int find_agent(char *agent) {
    int status = module_find("java/libtallyho-agent.so", "=", agent);
    if (status != -ENOENT)
        return status;
    return FAIL(ENOENT, "this tallyho was built without Java; install a JDK, version 11 or later, "
                        "and build it again");
}

int java_command(struct th_words *words, const char *launcher, const char *argument,
                 const char *option, char *const *rest) {
    char agent[PATH_MAX], loading[PATH_MAX + 64];
    int status = find_agent(agent);
    if (status < 0)
        return status;
    snprintf(loading, sizeof loading, "-agentpath:%s=%s", agent, argument);
    status = th_words_add(words, strdup(launcher)) ?: th_words_add(words, strdup(loading));
    if (status == 0 && option)
        status = th_words_add(words, strdup(option));
    for (; *rest && status == 0; rest++)
        status = th_words_add(words, strdup(*rest));
    return status;
}

bool java_names_wanted(char *const *command, bool wants_stacks, struct th_words *words) {
    if (!command || !java_is_launcher(command[0]))
        return false;
    for (char *const *word = command; *word; word++)
        if (strcmp(*word, "-XX:+DumpPerfMapAtExit") == 0) /* then the file is the user's */
            return false;
    if (java_command(words, command[0], "names", wants_stacks ? "-XX:+PreserveFramePointer" : NULL,
                     command + 1) == 0)
        return true;
    th_complain("Java methods will have no names: %s", tallyho_error());
    th_words_free(words);
    *words = (struct th_words){0};
    return false;
}

void java_names_advise(struct th_result *result) {
    bool has_jvm = false, has_names = false;
    FOR_EACH (function, result->profile->functions) {
        has_jvm |= strcmp(function->module, "libjvm.so") == 0;
        has_names |= strcmp(function->module, "[anon]") == 0 && *function->name != '[';
    }
    char agent[PATH_MAX];
    if (has_jvm && !has_names && find_agent(agent) == 0)
        th_result_warn(
            result,
            "Java methods have no names, since tallyho did not start `java` itself; give "
            "the JVM -agentpath:%s, as in JAVA_TOOL_OPTIONS",
            agent);
}

void java_names_remove(pid_t jvm) {
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", jvm);
    unlink(path);
}
