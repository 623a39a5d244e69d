#include "launcher/entry/start.h"

#include "base/annotate.h"
#include "base/log.h"
#include "core/env.h"
#include "fd/registry.h"
#include "launcher/entry/entry.h"
#include "launcher/entry/messages.h"
#include "launcher/entry/native.h"
#include "launcher/entry/sandbox.h"
#include "launcher/entry/settings.h"
#include "launcher/libc/filters.h"
#include "launcher/libc/patch.h"
#include "launcher/loop/bind.h"
#include "launcher/loop/drive.h"
#include "launcher/loop/host.h"
#include "launcher/loop/monitor.h"
#include "launcher/process/lifecycle.h"
#include "launcher/signal/signal.h"
#include "launcher/thread/stats.h"

#include <asm/hwcap2.h>
#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <sched.h>
#include <string.h>
#include <sys/auxv.h>

/* glibc has these from 2.35 on. */
extern const ptrdiff_t __rseq_offset __attribute__((weak, visibility("default")));
extern const unsigned __rseq_size __attribute__((weak, visibility("default")));

/* musl lacks this, and would refuse to start a child that has inherited the library. */
#pragma weak dlvsym

typedef int create_fn(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* jmp *0(%rip) */
struct __attribute__((packed)) far_jump {
    uint8_t opcode[6];
    create_fn *target;
};

static const char *program_name;
static create_fn *libc_create;
static struct far_jump create_prologue;
/* Whether libc's pthread_create jumps to first_create. */
static bool armed;
static bool main_needs_first, wants_stats;
/* Whether the process has inherited seccomp filters that sandbox_obstacle has yet to pass. */
static bool has_untried_filters;
/* Most processes never make a thread, so they need not hear why it would be a kernel thread. */
static const char *unsaid_obstacle;

static void say_native(const char *reason)
{
    log_line("%s runs on kernel threads: %s", program_name, reason);
}

void start_explain(void)
{
    const char *obstacle = load_relaxed(&unsaid_obstacle);
    if (unlikely(obstacle) && exchange(&unsaid_obstacle, NULL))
        say_native(obstacle);
}

/* == Becoming active == */

/* The kernel knows one rseq area for each of its threads. libc's new threads follow their creator.
 */
static void rseq_leave(void)
{
    enum { UNREGISTER = 1, SIGNATURE = 0x53053053, FIRST_SIZE = 32, LARGEST_SIZE = 1024 };
    if (!&__rseq_size || !__rseq_size)
        return;
    char *area = (char *)__builtin_thread_pointer() + __rseq_offset;
    /* The second word is the CPU's number, or negative if the area is not registered. */
    if (((const int32_t *)area)[1] < 0)
        return;
    /* The kernel wants the size that libc registered, which may be more than libc says. */
    for (size_t size = max_of(__rseq_size, FIRST_SIZE); size <= LARGEST_SIZE; size++)
        if (sys(rseq, area, size, UNREGISTER, SIGNATURE) != -EINVAL)
            return;
}

/* Takes the process's threads and signals over. Returns NULL, or why it could not. */
static const char *adopt(signal_set mask, stack_t alternate_stack)
{
    struct carrier *first = carrier_new();
    if (!first)
        return "it has no memory to spare";
    carrier_adopt(first);
    if (!thread_adopt())
        return "it has no memory to spare";
    thread_self->alternate_stack = alternate_stack;
    actions_adopt(entry_signal);
    const char *lack =
        carrier_catch_calls(true) ? "Syscall User Dispatch is not available" : loops_start();
    if (lack) {
        carrier_catch_calls(false);
        actions_hand_back(false);
        return lack;
    }
    rseq_leave();
    main_needs_first = signals_adopt(thread_self, mask);
    coctx_inherit(&first->env->main->ctx);
    coctx_prepare(&first->env->main->ctx, first->stack, monitor_run, NULL);
    return NULL;
}

static void activate(void)
{
    signal_set mask;
    stack_t alternate_stack;
    mask_replace(ALL_BUT_TRAPS, &mask);
    const char *obstacle = has_untried_filters ? sandbox_obstacle() : NULL;
    if (obstacle) {
        mask_replace(mask, NULL);
        say_native(obstacle);
        return;
    }
    has_untried_filters = false;
    if (wants_stats)
        stats_begin();
    sys(sigaltstack, NULL, &alternate_stack);
    alternate_stack.ss_flags &= ~SS_ONSTACK;
    patch_prepare(entry_trampoline);
    protection_keys_detect();
    env_host = &launcher_host;
    registry_sees_every_close = true;
    obstacle = adopt(mask, alternate_stack);
    if (obstacle) {
        env_host = NULL;
        thread_self = NULL;
        env_of_thread = NULL;
        sys(sigaltstack, &alternate_stack, NULL);
        mask_replace(mask, NULL);
        say_native(obstacle);
        return;
    }
    /* The first kernel thread stays behind as the monitor. */
    thread_rejoin();
    /* A new kernel thread would not inherit a policy that is reset on fork. */
    if (main_needs_first || sys(sched_getscheduler, threads.process_id) & SCHED_RESET_ON_FORK)
        thread_bind(threads.process_id, BIND_OBJECT);
    thread_go_outside();
}

/* == Lying dormant == */

static void disarm(void)
{
    if (armed && !code_write((char *)libc_create, &create_prologue, sizeof create_prologue))
        log_fatal("cannot start a thread: this process has been forbidden to change its code");
    armed = false;
}

void start_now(void)
{
    start_explain();
    if (!armed)
        return;
    disarm();
    activate();
}

static int first_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*fn)(void *),
                        void *arg)
{
    start_now();
    return libc_create(thread, attributes, fn, arg);
}

/* A symbol of ours would miss libc's own threads, and those of a library that asks dlsym. */
static bool arm(void)
{
    memcpy(&create_prologue, (const void *)libc_create, sizeof create_prologue);
    return armed = code_write((char *)libc_create, &(struct far_jump){{0xff, 0x25}, first_create},
                              sizeof(struct far_jump));
}

void start_over(void)
{
    stats.wanted = false;
    arm();
}

void start_after_dissolving(const char *reason)
{
    /* The process's exit will not be caught. */
    stats_print();
    if (reason)
        say_native(reason);
    if (threads.count > 1 || !threads.leader) {
        locks_are_sandboxed = true;
        patch_keep_only(native_call_is_wanted, entry_trampoline_native);
        return;
    }
    carrier_free(carrier_first);
    if (!reason)
        arm();
}

void start_never(const char *reason)
{
    if (armed)
        say_native(reason);
    unsaid_obstacle = NULL;
    disarm();
}

/* == Loading == */

/* Go has a scheduler of its own, and starts its threads without libc where it can. */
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

static const char *obstacle_find(void)
{
    if (!libc_create || !patch_libc_syscall)
        return "its libc is not glibc";
    long filters = filters_count((long (*)(long, ...))patch_libc_syscall);
    if (filters < 0)
        return "/proc is not mounted";
    has_untried_filters = filters > 0;
    if (dl_iterate_phdr(is_go, NULL) > 0)
        return "it is written in Go";
    /* The leak check stops each thread with ptrace, and finds its stack by the kernel's id. */
    if (annotate_leak_sanitizer())
        return "it is built with AddressSanitizer or LeakSanitizer";
    return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE ? NULL : "FSGSBASE is not available";
}

static void start(int argc, char **argv, char **environment)
{
    /* Only glibc passes these arguments. */
    if (!dlvsym)
        return;
    program_name = argc ? argv[0] : "the program";
    messages_route(setting(environment, "CORUN_LOG="));
    wants_stats = setting_number(environment, "CORUN_STATS=") > 0;
    long jobs = setting_number(environment, "CORUN_JOBS=");
    if (jobs < 0 || jobs > LOOPS_MAX) {
        log_line("CORUN_JOBS must be a number from 1 to %d", LOOPS_MAX);
        sys(exit_group, 125);
    }
    loops.fixed_count = (int)jobs;
    settings_withdraw(environment);
    /* Asking for the version passes over a wrapper such as jemalloc's. */
    libc_create = (create_fn *)dlvsym(RTLD_NEXT, "pthread_create", "GLIBC_2.2.5");
    patch_libc_syscall = dlvsym(RTLD_NEXT, "syscall", "GLIBC_2.2.5");
    unsaid_obstacle = obstacle_find();
    if (!unsaid_obstacle && !arm())
        unsaid_obstacle = "it is forbidden to change its code";
}

/* Not the constructor attribute: with -flto, gcc calls those from a wrapper that drops arguments.
 */
__attribute__((section(".init_array"), used)) static typeof(&start) start_entry = start;
