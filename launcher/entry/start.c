#include "launcher/entry/start.h"

#include "base/log.h"
#include "fd/fd.h"
#include "io/io.h"
#include "launcher/entry/patch.h"
#include "launcher/entry/stats.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/carrier.h"
#include "launcher/thread/futex.h"
#include "workers/group.h"

#include <asm/hwcap2.h>
#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* glibc 2.35 and later. */
extern const ptrdiff_t __rseq_offset __attribute__((weak, visibility("default")));
extern const unsigned __rseq_size __attribute__((weak, visibility("default")));

typedef int create_fn(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* jmp *0(%rip) */
struct __attribute__((packed)) far_jump {
    uint8_t opcode[6];
    create_fn *target;
};

static create_fn *libc_create;
static struct far_jump create_prologue;

/* The kernel knows one rseq area for each of its threads. libc's new threads follow their creator.
 */
static void rseq_leave(void)
{
    enum { UNREGISTER = 1, SIGNATURE = 0x53053053, FIRST_SIZE = 32, LARGEST_SIZE = 1024 };
    if (!&__rseq_size || !__rseq_size)
        return;
    /* The kernel wants the size that libc registered, which may be more than libc says. */
    char *area = (char *)__builtin_thread_pointer() + __rseq_offset;
    for (size_t size = max_of(__rseq_size, FIRST_SIZE); size <= LARGEST_SIZE; size++)
        if (sys(rseq, area, size, UNREGISTER, SIGNATURE) != -EINVAL)
            return;
}

static void collect_for_loop(env_t *env)
{
    (void)env;
    signals_collect();
}

/* False if memory has run out. */
static bool try_activate(void)
{
    signal_set mask;
    stack_t alternate_stack;
    mask_replace(~(signal_set)0, &mask);
    sys(sigaltstack, NULL, &alternate_stack);
    patch_prepare();
    io_all_threads_are_coroutines = fd_calls_outlive_close = true;
    env_request_handler = collect_for_loop;
    env_t *env = carrier_adopt();
    if (!env || !thread_adopt(env)) {
        mask_replace(mask, NULL);
        return false;
    }
    rseq_leave();
    alternate_stack.ss_flags &= ~SS_ONSTACK;
    thread_self->alternate_stack = alternate_stack;
    actions_adopt();
    signals_adopt(thread_self, mask);
    carrier_engage();
    signals_collect();
    return true;
}

static void activate(void)
{
    if (!try_activate())
        log_fatal("out of memory");
}

static bool wait_for_first_thread(void);

static int first_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*fn)(void *),
                        void *arg)
{
    if (!code_write((char *)libc_create, &create_prologue, sizeof create_prologue))
        log_fatal(
            "cannot start a thread: this process has since been forbidden to change its code");
    if (!try_activate()) {
        if (wait_for_first_thread())
            return EAGAIN;
        activate();
    }
    entry_go_outside();
    return libc_create(thread, attributes, fn, arg);
}

/* A symbol of ours would miss libc's own threads, and those of a library that asks dlsym. */
static bool wait_for_first_thread(void)
{
    if (!libc_create)
        return false;
    memcpy(&create_prologue, (const void *)libc_create, sizeof create_prologue);
    return code_write((char *)libc_create, &(struct far_jump){{0xff, 0x25}, first_create},
                      sizeof(struct far_jump));
}

void start_over(void)
{
    stats.wanted = false;
    /* The kernel cannot hand on a lock whose owner's id we have invented. */
    if (futex_inherits_priority || !wait_for_first_thread())
        activate();
}

/* Go keeps its threads on stacks that are too small for a signal frame. */
static int is_go(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (const Elf64_Phdr *part = program->dlpi_phdr;
         part < program->dlpi_phdr + program->dlpi_phnum; part++)
        if (part->p_type == PT_NOTE && memmem((const void *)(program->dlpi_addr + part->p_vaddr),
                                              part->p_memsz, "\4\0\0\0Go\0", 8))
            return 1;
    return -1;
}

/* libc has not set `environ` yet. Returns 0 if the variable is unset, and -1 if it is no number. */
static long setting(char **environment, const char *prefix)
{
    size_t length = strlen(prefix);
    for (; *environment; environment++) {
        const char *text = *environment + length;
        if (strncmp(*environment, prefix, length) == 0)
            return *text && strlen(text) < 10 && !text[strspn(text, "0123456789")]
                       ? strtol(text, NULL, 10)
                       : -1;
    }
    return 0;
}

static void start(int argc, char **argv, char **environment)
{
    (void)argc, (void)argv;
    long jobs = setting(environment, "CORUN_JOBS=");
    if (jobs < 0 || jobs > WORKERS_MAX) {
        log_line("CORUN_JOBS must be a number from 1 to %d", WORKERS_MAX);
        sys(exit_group, 125);
    }
    carrier_count = (int)max_of(jobs, 1);
    const char *obstacle = dl_iterate_phdr(is_go, NULL) > 0            ? "it is written in Go"
                           : !(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) ? "FSGSBASE is not available"
                                                                       : NULL;
    if (obstacle) {
        log_line("%s runs on kernel threads: %s", argv[0], obstacle);
        return;
    }
    /* Asking for the version passes over a wrapper such as jemalloc's. */
    libc_create = (create_fn *)dlvsym(RTLD_NEXT, "pthread_create", "GLIBC_2.2.5");
    patch_libc_syscall = dlvsym(RTLD_NEXT, "syscall", "GLIBC_2.2.5");
    stats.wanted = setting(environment, "CORUN_STATS=") == sys(getpid, 0);
    if (stats.wanted || !wait_for_first_thread()) {
        activate();
        entry_go_outside();
    }
}

/* Not the constructor attribute: with -flto, gcc calls those from a wrapper that drops arguments.
 */
__attribute__((section(".init_array"), used)) static __typeof__(&start) start_entry = start;
