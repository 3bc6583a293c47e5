/* Flushing and polluting the caches, real and modelled. */
#include "base/error.h"
#include "base/uncounted.h"
#include "machine/cache_model.h"
#include "markers.h"

#include <pthread.h>
#include <sys/mman.h>
#include <tallyho.h>
#include <unistd.h>

/* Mapping it anew each time would have the kernel pollute far more than was asked. A sweep holds
 * the lock for reading, so that threads can sweep their own cores' caches at once. */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static char *buffer;
static size_t buffer_bytes;

static UNCOUNTED void reset_lock(void) {
    lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, reset_lock);
}

/* Pages that are never written, or are all alike, may be one page. Huge ones would leave the TLB
 * almost as it was. */
static int grow(size_t bytes) {
    if (bytes > (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize() / 2)
        return FAIL(ENOMEM,
                    "cannot sweep the caches with %zu bytes: that is over half of this "
                    "machine's memory",
                    bytes);
    char *larger = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (larger == MAP_FAILED)
        return th_fail_errno("cannot get %zu bytes to sweep the caches with", bytes);
    madvise(larger, bytes, MADV_NOHUGEPAGE);
    madvise(larger, bytes, MADV_DONTDUMP);
    for (size_t offset = 0; offset < bytes; offset += TR_PAGE_BYTES)
        *(size_t *)(larger + offset) = ~offset;
    char *smaller = buffer;
    size_t smaller_bytes = buffer_bytes;
    PUBLISH(buffer, larger); /* in an order that a forked child can use */
    PUBLISH(buffer_bytes, bytes);
    if (smaller)
        munmap(smaller, smaller_bytes);
    return 0;
}

static int sweep(size_t bytes, int passes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    int status = 0;
    if (ACQUIRE(buffer_bytes) < bytes) {
        pthread_rwlock_wrlock(&lock);
        status = buffer_bytes < bytes ? grow(bytes) : 0;
        pthread_rwlock_unlock(&lock);
    }
    pthread_rwlock_rdlock(&lock);
    for (int pass = 0; pass < passes && status == 0; pass++)
        for (const volatile char *at = buffer, *end = at + bytes; at < end; at += TR_LINE_BYTES)
            (void)*at;
    pthread_rwlock_unlock(&lock);
    return status;
}

/* Caches keep old lines in preference to ones that are read only once, and the outer one may hold
 * what the others do not. Twice their size, read twice, leaves nothing. */
UNCOUNTED int tallyho_caches_flush(void) {
    struct th_cache_model machine = {0};
    th_cache_model_complete(&machine);
    const struct tr_shape *shapes = machine.geometry.of;
    size_t cached = ((size_t)shapes[TR_L2].lines + shapes[TR_LLC].lines) * TR_LINE_BYTES;
    int status = sweep(2 * MAX(cached, (size_t)shapes[TR_DTLB].lines * TR_PAGE_BYTES), 2);
    if (status == 0)
        tr_ask(TR_FLUSH_CACHES, 0);
    return status;
}

UNCOUNTED int tallyho_caches_pollute(size_t bytes) {
    int status = sweep(bytes, 1);
    if (status == 0)
        tr_ask(TR_POLLUTE_CACHES, bytes);
    return status;
}
