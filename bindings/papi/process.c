/* The program's segments, its libraries and its memory. */
#include "base/files.h"
#include "errors.h"
#include "library.h"
#include "machine/processes.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static PAPI_exe_info_t program;

static void widen(vptr_t *start, vptr_t *end, uintptr_t from, uintptr_t to) {
    *start = (vptr_t)(*start ? MIN((uintptr_t)*start, from) : from);
    *end = (vptr_t)MAX((uintptr_t)*end, to);
}

static void map_segments(const struct dl_phdr_info *object, PAPI_address_map_t *map) {
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            widen(&map->text_start, &map->text_end, start, end);
        } else if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
            widen(&map->data_start, &map->data_end, start, start + segment->p_filesz);
            if (segment->p_memsz > segment->p_filesz)
                widen(&map->bss_start, &map->bss_end, start + segment->p_filesz, end);
        }
    }
}

static int map_first(struct dl_phdr_info *object, size_t size, void *map) {
    (void)size;
    map_segments(object, map);
    return 1;
}

static void describe_program(void) {
    if (readlink("/proc/self/exe", program.fullname, sizeof program.fullname - 1) < 0)
        snprintf(program.fullname, sizeof program.fullname, "%s", program_invocation_name);
    snprintf(program.address_info.name, sizeof program.address_info.name, "%s",
             basename(program.fullname));
    dl_iterate_phdr(map_first, &program.address_info);
}

const PAPI_exe_info_t *PAPI_get_executable_info(void) {
    static pthread_once_t described = PTHREAD_ONCE_INIT;
    pthread_once(&described, describe_program);
    return &program;
}

/* The program and the vDSO have no path. */
static int add_library(struct dl_phdr_info *object, size_t size, void *list) {
    (void)size;
    PAPI_shlib_info_t *libraries = list;
    PAPI_address_map_t map = {0};
    map_segments(object, &map);
    if (!strchr(object->dlpi_name, '/') || !map.text_start)
        return 0;
    snprintf(map.name, sizeof map.name, "%s", object->dlpi_name);
    PAPI_address_map_t *maps =
        reallocarray(libraries->map, (size_t)libraries->count + 1, sizeof map);
    if (!maps)
        return PAPI_ENOMEM;
    maps[libraries->count++] = map;
    libraries->map = maps;
    return 0;
}

const PAPI_shlib_info_t *PAPI_get_shared_lib_info(void) {
    static PAPI_shlib_info_t libraries;
    PAPI_shlib_info_t found = {0};
    if (dl_iterate_phdr(add_library, &found) != 0) {
        free(found.map);
        th_papi_fail(PAPI_ENOMEM);
        return NULL;
    }
    th_papi_lock();
    free(libraries.map);
    libraries = found;
    th_papi_unlock();
    return &libraries;
}

int PAPI_get_dmem_info(PAPI_dmem_info_t *info) {
    char status[16384];
    if (!info)
        return th_papi_fail(PAPI_EINVAL);
    if (!th_read_text(status, sizeof status, "/proc/self/status"))
        return th_papi_fail_because(PAPI_ESYS, "cannot read /proc/self/status");
#define FIELD(key) (long long)th_status_field(status, key)
    *info = (PAPI_dmem_info_t){
        .peak = FIELD("VmPeak"),
        .size = FIELD("VmSize"),
        .resident = FIELD("VmRSS"),
        .high_water_mark = FIELD("VmHWM"),
        .shared = FIELD("RssFile") + FIELD("RssShmem"),
        .text = FIELD("VmExe"),
        .library = FIELD("VmLib"),
        .heap = FIELD("VmData"),
        .locked = FIELD("VmLck"),
        .stack = FIELD("VmStk"),
        .pagesize = getpagesize(),
        .pte = FIELD("VmPTE"),
    };
    return PAPI_OK;
}
