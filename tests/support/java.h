/* For the tests of Java. They use the JVM of $JAVA_HOME, or else the one on PATH. */
#pragma once

#include "support/sets.h"
#include "support/shell.h"

#include <stdlib.h>
#include <unistd.h>

/* Shell text. The JVM reports any misuse of JNI on stdout, and starts quickly. */
#define JVM "\"${JAVA_HOME:+$JAVA_HOME/bin/}java\" "
#define CHECKED "-Xcheck:jni -XX:-UsePerfData -cp \"$CLASSES:$JAR\" "

/* Skips the test, or sets $JAR, $CLASSES and $EXAMPLES. */
static inline void need_java(void) {
    char *build =
        strdup(shell_expecting(0, "printf %%s \"$(dirname \"$(command -v tallyho)\")/..\"").out);
    static const char *const places[][2] = {{"JAR", "lib/tallyho/java/tallyho.jar"},
                                            {"CLASSES", "tests/java"},
                                            {"EXAMPLES", "examples"}};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s", build, places[i][1]);
        setenv(places[i][0], path, 1);
    }
    free(build);
    if (shell("rm -f log; test -e \"$JAR\"").status != 0)
        skip_because("Java is not built without a JDK, with sanitizers, or for another machine");
}

static inline void need_jdk(int version, const char *reason) {
    need_java();
    if (shell(JVM "--version | awk 'NR == 1 { exit !($2 + 0 >= %d) }'", version).status != 0)
        skip_because(reason);
}
