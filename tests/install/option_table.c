/* Preloaded, this prints the options that a program gives to getopt_long(), and ends it. Each line
 * has a name, whether it needs a value, and its letter if it has one. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
int getopt_long(int argc, char *const *argv, const char *letters, const struct option *options,
                int *index) {
    (void)argc, (void)argv, (void)index;
    for (; options->name; options++) {
        int letter = options->val < 128 && strchr(letters, options->val) ? options->val : ' ';
        printf("--%s %d %c\n", options->name, options->has_arg == required_argument, letter);
    }
    exit(0);
}
