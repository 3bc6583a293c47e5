/* Has no BLAS of its own, and loads the toy ones that lie beside it.
 *
 *     blas_loader clients NAME... | reloads NAME... | handle | probe
 */
#include "../programs/scenarios.h"
#include "toy.h"

#include <dlfcn.h>
#include <limits.h>

static char **names;

static void *load(const char *kind, const char *name) {
    char path[PATH_MAX] = "";
    CHECK(readlink("/proc/self/exe", path, sizeof path - 64) > 0);
    snprintf(strrchr(path, '/'), 64, "/lib%s_%s.so", kind, name);
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    CHECK(library != NULL);
    return library;
}

static void use(void *client) {
    void (*use_blas)(void) = dlsym(client, "use_blas");
    use_blas();
    CHECK(dlerror() == NULL);
}

static void clients(void) {
    void *loaded[8];
    size_t count = 0;
    for (; names[count] && count < 8; count++)
        loaded[count] = load("client", names[count]);
    for (size_t i = 0; i < count; i++)
        use(loaded[i]);
}

/* More often than there are places for libraries or stubs. */
static void reloads(void) {
    for (int round = 0; round < 400; round++) {
        for (char **name = names; *name; name++) {
            void *client = load("client", *name);
            use(client);
            CHECK(dlclose(client) == 0);
        }
    }
}

static void handle(void) {
    __typeof__(ddot_) *dot = dlsym(load("toy", "plain"), "ddot_");
    CHECK(dot(&(integer){5}, &(double){2}, &(integer){1}, &(double){3}, &(integer){1}) == 30);
}

extern void dgemv_(void) __attribute__((weak));

static void probe(void) {
    CHECK(!dgemv_ && !dlsym(RTLD_DEFAULT, "dgemm_"));
    void *library = load("toy", "plain");
    CHECK(dlsym(library, "dgemm_") && !dlsym(library, "dgemv_") && !dlsym(RTLD_DEFAULT, "dgemm_"));
    CHECK(!dlopen("libtallyho.so.0", RTLD_LAZY | RTLD_NOLOAD));
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        {"clients", clients}, {"reloads", reloads}, {"handle", handle}, {"probe", probe}, {0}};
    names = argv + 2;
    return play(scenarios, argc, argv);
}
