/* Each scene maps the file `code`, which is a function that returns its own count of flops, and
 * calls it. It prints its lowest free descriptor, and then that count. */
#include "scenarios.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <tallyho.h>

enum { MAPPED_BYTES = 256 << 10 };

static unsigned char *code;

static void call_with(int stops_half_way) {
    int flops = ((int (*)(int))code)(stops_half_way);
    printf("%d\n%d\n", dup(STDOUT_FILENO), flops);
}

static void call_whole(void) {
    call_with(0);
}

static void call_half(void) {
    call_with(1);
}

/* As a text relocation or a breakpoint would, before the code has run. */
static void patch(void) {
    static const unsigned char return_0[] = {0x31, 0xc0, 0xc3};
    CHECK(mprotect(code, MAPPED_BYTES, PROT_READ | PROT_WRITE) == 0);
    memcpy(code, return_0, sizeof return_0);
    CHECK(mprotect(code, MAPPED_BYTES, PROT_READ | PROT_EXEC) == 0);
    call_whole();
}

static void forbid_writing_files(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pwrite64, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_utimensat, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unlinkat, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    call_whole();
}

static void change_root(void) {
    CHECK(chroot("root") == 0);
    call_whole();
}

static void change_user(void) {
    CHECK(setuid(65534) == 0);
    call_whole();
}

static __attribute__((noinline)) void read_register(void) {
#ifdef __x86_64__
    __asm__ volatile("rdpmc" : : "c"(1 << 30) : "rax", "rdx");
#endif
}

static sigjmp_buf after_probe;

static void end_probe(int number) {
    siglongjmp(after_probe, number);
}

/* The same rdpmc faults until the event's page is mapped, and then works. */
static void probe_register(void) {
    struct perf_event_attr attributes = {PERF_TYPE_HARDWARE, sizeof attributes,
                                         PERF_COUNT_HW_INSTRUCTIONS, .exclude_kernel = 1};
    int event = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
    CHECK(event >= 0 && signal(SIGSEGV, end_probe) != SIG_ERR);
    if (!sigsetjmp(after_probe, 1))
        read_register();
    CHECK(signal(SIGSEGV, SIG_DFL) != SIG_ERR);
    CHECK(mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, event, 0) != MAP_FAILED);
    read_register();
    call_whole();
}

/* The caller ends with a jump to the leaf, which adds one flop. */
void add_in_leaf(void), jump_to_leaf(void);
#ifdef __x86_64__
__asm__(".pushsection .text\n"
        "jump_to_leaf: jmp add_in_leaf\n"
        "add_in_leaf: addsd %xmm0, %xmm0; ret\n"
        ".popsection\n");
#else
void add_in_leaf(void) {
}
void jump_to_leaf(void) {
}
#endif

static void call_leaf(void) {
    jump_to_leaf();
    call_whole();
}

static void exclude_leaf(void) {
    CHECK(tallyho_exclude_function(add_in_leaf) == 0);
    call_leaf();
}

/* Kept code shows only in what the process has read. */
static void tell_bytes_read(void) {
    char text[64] = "";
    call_whole();
    CHECK(read(open("/proc/self/io", O_RDONLY), text, sizeof text - 1) > 0);
    fprintf(stderr, "read %ld\n", strtol(text + strlen("rchar:"), NULL, 10));
}

int main(int argc, char **argv) {
    static const struct scenario scenes[] = {{"whole", call_whole},
                                             {"half", call_half},
                                             {"patch", patch},
                                             {"filter", forbid_writing_files},
                                             {"chroot", change_root},
                                             {"setuid", change_user},
                                             {"reads", tell_bytes_read},
                                             {"probe", probe_register},
                                             {"leaf", call_leaf},
                                             {"exclude", exclude_leaf},
                                             {NULL, NULL}};
    int file = open("code", O_RDONLY);
    code = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    CHECK(code != MAP_FAILED && close(file) == 0);
    return play(scenes, argc, argv);
}
