/* Code whose names are hard to get. For each page that it is given, WORK makes a fault, a store and
 * about 1,000 instructions. Descriptor 9 is /proc/PID/stat of tallyho. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 65536, TALLYHO_STAT = 9, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };
enum { ALL_ACCESS = PROT_READ | PROT_WRITE | PROT_EXEC };

typedef void work_function(volatile char *pages, long count);

#ifndef WORK
#define WORK hot_work
#endif

/* It has a page to itself, and works at any address. */
work_function WORK;
__attribute__((noinline, aligned(PAGE), section("hot"))) void WORK(volatile char *pages,
                                                                   long count) {
    for (long i = 0; i < count; i++) {
        pages[i * PAGE] = 1;
        for (long turns = 497; turns != 0; turns--)
            __asm__ volatile("");
    }
}

/* The section ends with a word that is never run. */
__asm__(".pushsection hot, 1, \"ax\"; .long 0; .popsection");

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
extern const char __start_hot[], __stop_hot[];

static void check(int is_good) {
    if (!is_good)
        abort();
}

/* A mapping of code wakes tallyho, which sleeps again when it has seen all that came before. */
static void let_tallyho_look(void) {
    munmap(mmap(NULL, PAGE, PROT_EXEC, ANONYMOUS, -1, 0), PAGE);
    for (char text[256] = ""; !strstr(text, ") S ");) {
        usleep(2000);
        check(pread(TALLYHO_STAT, text, sizeof text - 1, 0) > 0);
    }
}

/* MUCH makes the work outweigh the start of a process. */
static void run(work_function *work, long count) {
    count *= getenv("MUCH") ? 80 : 1;
    char *pages = mmap(NULL, (size_t)count * PAGE, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    madvise(pages, (size_t)count * PAGE, MADV_NOHUGEPAGE);
    let_tallyho_look();
    work(pages, count);
    let_tallyho_look();
}

static FILE *open_map(void) {
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    check(map && puts(path) >= 0 && fflush(stdout) == 0);
    return map;
}

static work_function *generate(void *at, FILE *map, const char *name) {
    size_t bytes = (size_t)(__stop_hot - __start_hot);
    char *code = at ?: mmap(NULL, PAGE, ALL_ACCESS, ANONYMOUS, -1, 0);
    memcpy(code, __start_hot, bytes);
    __builtin___clear_cache(code, code + bytes);
    if (map)
        fprintf(map, "%lx %zx %s\n", (unsigned long)code, bytes, name);
    return (work_function *)code;
}

/* `way` is how the second name is written. */
static void reuse_address(const char *way) {
    FILE *map = open_map();
    if (strcmp(way, "buffered") != 0)
        setvbuf(map, NULL, _IONBF, 0);
    work_function *code = generate(NULL, map, "first");
    run(code, 300);
    if (strcmp(way, "afresh") == 0)
        check(ftruncate(fileno(map), 0) == 0 && fseek(map, 0, SEEK_SET) == 0);
    run(generate((void *)code, map, "other"), 100);
    fclose(map);
    let_tallyho_look();
}

/* The child runs what its parent had, even after the parent has replaced that. */
static void inherit_code(void) {
    FILE *map = open_map();
    setvbuf(map, NULL, _IONBF, 0);
    work_function *code = generate(NULL, map, "first");
    int go[2];
    check(pipe(go) == 0);
    pid_t child = fork();
    if (child == 0) {
        check(read(go[0], &(char){0}, 1) == 1);
        run(code, 300);
        _exit(0);
    }
    let_tallyho_look();
    run(generate((void *)code, map, "other"), 100);
    check(write(go[1], "", 1) == 1 && waitpid(child, NULL, 0) == child);
}

/* As for huge pages. With other bytes it is not the file's code, although it has its address. */
static void move_code(const char *way) {
    char *text = (char *)WORK, *copy = (char *)generate(NULL, NULL, NULL);
    size_t bytes = (size_t)(__stop_hot - __start_hot), page_bytes = (size_t)getpagesize();
    memcpy(copy, text, page_bytes);
    if (strcmp(way, "other") == 0)
        copy[bytes - 1] ^= 1;
    if (strcmp(way, "mremap") == 0) {
        check(mremap(copy, page_bytes, page_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, text) == text);
    } else {
        check(mmap(text, page_bytes, ALL_ACCESS, ANONYMOUS | MAP_FIXED, -1, 0) == text);
        let_tallyho_look();
        memcpy(text, copy, page_bytes);
        __builtin___clear_cache(text, text + bytes);
    }
    run(WORK, 300);
}

/* As compilers do that never let a page be both writable and executable. */
static void map_twice(void) {
    FILE *map = open_map();
    setvbuf(map, NULL, _IONBF, 0);
    int file = memfd_create("code", 0);
    check(file >= 0 && ftruncate(file, PAGE) == 0);
    char *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    generate(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), NULL, NULL);
    fprintf(map, "%lx 100 first\n", (unsigned long)code);
    run((work_function *)code, 300);
    fprintf(map, "%lx 100 other\n", (unsigned long)code);
    run((work_function *)code, 100);
}

static int copy_to_memory(const char *path) {
    int from = open(path, O_RDONLY), to = memfd_create("copy", 0);
    check(from >= 0 && to >= 0 && sendfile(to, from, NULL, 1 << 30) > 0);
    return to;
}

static void run_library(const char *way, const char *path) {
    char in_memory[32];
    if (strcmp(way, "memory") == 0)
        snprintf(in_memory, sizeof in_memory, "/proc/self/fd/%d", copy_to_memory(path));
    void *library = dlopen(strcmp(way, "memory") == 0 ? in_memory : path, RTLD_NOW);
    check(library && unlink(path) == 0);
    run((work_function *)dlsym(library, "in_library"), 300);
}

int main(int count, char **words) {
    const char *scene = count > 1 ? words[1] : "", *way = count > 2 ? words[2] : "";
    if (strcmp(scene, "reuse") == 0)
        reuse_address(way);
    else if (strcmp(scene, "inherit") == 0)
        inherit_code();
    else if (strcmp(scene, "twice") == 0)
        map_twice();
    else if (strcmp(scene, "unnamed") == 0)
        run(generate(NULL, NULL, NULL), 300);
    else if (strcmp(scene, "move") == 0)
        move_code(way);
    else if (strcmp(scene, "library") == 0)
        run_library(way, "./library.so");
    else if (strcmp(scene, "memory") == 0)
        return fexecve(copy_to_memory(words[0]), (char *[]){words[0], NULL}, environ);
    else if (strcmp(scene, "unlink") != 0 || unlink(words[0]) == 0)
        run(WORK, 300);
    return 0;
}
