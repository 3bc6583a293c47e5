/* The library's way in: the calling thread. */
#include "host/control.h"
#include "host/image.h"

#include <asm/hwcap2.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/rseq.h>
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <unistd.h>

enum { CONTEXTS = 1024 };

static struct tr_control *control;
static tr_enter_function *enter;
static const char *failure;
static bool has_run;

static void load_engine(void) {
    size_t contexts = th_control_context_limit(CONTEXTS),
           bytes = TR_IMAGE_BYTES + tr_control_bytes(contexts, 0);
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct tr_image image = {0};
    failure = memory == MAP_FAILED ? "there is not enough memory for the translator"
                                   : th_image_link(memory, (uint64_t)memory, &image);
    if (!failure)
        th_image_fill(&image, memory);
    th_image_release(&image);
    if (!failure && mprotect(memory, image.bytes, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        failure = "a security policy denies the translator writable and executable memory";
    if (failure) {
        munmap(memory, bytes);
        return;
    }
    control = (struct tr_control *)(memory + TR_IMAGE_BYTES);
    th_control_set_up(control, contexts, &(struct tr_settings){0});
    enter = (tr_enter_function *)image.enter;
}

/* Modules that dlopen() has loaded come after all those of start-up, the loader among them. */
static int note_fixed_module(struct dl_phdr_info *module, size_t size, void *user_data) {
    (void)size;
    struct tr_entry *entry = user_data;
    for (const Elf64_Phdr *at = module->dlpi_phdr; at < module->dlpi_phdr + module->dlpi_phnum;
         at++) {
        uint64_t start = module->dlpi_addr + at->p_vaddr;
        if (at->p_type == PT_LOAD && at->p_flags & PF_X && entry->fixed_count < TR_MAX_FIXED)
            entry->fixed[entry->fixed_count++] = (struct tr_range){start, start + at->p_memsz};
    }
    return module->dlpi_addr == getauxval(AT_BASE) && module->dlpi_addr != 0;
}

static void *wait_for_cancellation(void *unused) {
    for (;;)
        pause();
    return unused;
}

/* The C library installs its handler for cancellation at the first pthread_cancel(). From a native
 * thread the engine would not see that, and the unwinding would start in code that it does not
 * know. Without libgcc_s, cancelling aborts. */
static void install_cancellation_handler(void) {
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (dlopen("libgcc_s.so.1", RTLD_LAZY) &&
        pthread_create(&thread, NULL, wait_for_cancellation, NULL) == 0) {
        pthread_cancel(thread);
        pthread_join(thread, NULL);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* From glibc 2.35, which registers each thread. */
extern const ptrdiff_t __rseq_offset __attribute__((weak));

/* The thread is in no restartable sequence, but may still have the descriptor of its last. */
static int64_t clear_rseq(void) {
    int64_t offset = &__rseq_offset ? __rseq_offset : 0;
    if (offset)
        ((volatile struct rseq *)((char *)__builtin_thread_pointer() + offset))->rseq_cs = 0;
    return offset;
}

static const char *start_translating(const struct tr_settings *settings) {
    static pthread_once_t loaded = PTHREAD_ONCE_INIT, cancellable = PTHREAD_ONCE_INIT;
    pthread_once(&loaded, load_engine);
    if (failure)
        return failure;
    if (!__libc_single_threaded)
        pthread_once(&cancellable, install_cancellation_handler);
    if (settings->cache_bytes)
        __atomic_store_n(&control->cache_bytes, settings->cache_bytes, __ATOMIC_RELAXED);
    struct tr_entry entry = {.control = control,
                             .wanted = settings->wanted,
                             .has_other_threads = !__libc_single_threaded,
                             .rseq_offset = clear_rseq(),
                             .has_fsgsbase = getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE};
    dl_iterate_phdr(note_fixed_module, &entry);
    enum tr_loss loss = enter(&entry);
    if (loss)
        return th_loss_words(loss, program_invocation_short_name, getpid());
    sigaction(SIGURG, NULL, &(struct sigaction){0}); /* shows where the C library does that */
    return NULL;
}

const char *th_translator_hold(const struct tr_settings *settings) {
    const char *cause = NULL;
    if (tr_own_context())
        tr_ask(TR_HOLD, settings->wanted);
    else
        cause = start_translating(settings);
    if (!cause)
        __atomic_store_n(&has_run, true, __ATOMIC_RELAXED);
    return cause;
}

bool th_translator_has_run(void) {
    return __atomic_load_n(&has_run, __ATOMIC_RELAXED);
}

const char *th_translator_own_loss(void) {
    if (!control)
        return "the program has left the translation of `tallyho stat`, whose table says why";
    return th_loss_words(control->native_processes[0].loss ?: TR_ESCAPED,
                         program_invocation_short_name, getpid());
}
