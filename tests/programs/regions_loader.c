/* Loads, runs and unloads a module, on threads that then end. It does not link tallyho itself. */
#include "scenarios.h"

#include <dlfcn.h>
#include <pthread.h>

static void *use(void *path) {
    void *module = dlopen(path, RTLD_NOW);
    CHECK(module != NULL);
    void (*work)(void) = (void (*)(void))dlsym(module, "plugin_work");
    CHECK(work != NULL);
    work();
    CHECK(dlclose(module) == 0);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && !dlsym(RTLD_DEFAULT, "tallyho_version"));
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, use, argv[1]) == 0 && pthread_join(thread, NULL) == 0);
    }
    return 0;
}
