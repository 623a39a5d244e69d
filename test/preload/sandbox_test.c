/* Threads go on working when the process restricts itself, or runs out of something. */
#include "base/linux.h"
#include "test/preload/deny.h"
#include "test/preload/support.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* These are all that the tests here, libc's threads and Check need. */
/* clang-format off */
static const short allowed[] = {
    SYS_brk, SYS_clock_gettime, SYS_clock_nanosleep, SYS_clone, SYS_clone3, SYS_close, SYS_exit,
    SYS_exit_group, SYS_fstat, SYS_futex, SYS_getpid, SYS_gettid, SYS_getuid, SYS_madvise, SYS_mmap,
    SYS_mprotect, SYS_munmap, SYS_newfstatat, SYS_openat, SYS_poll, SYS_pread64, SYS_read,
    SYS_restart_syscall, SYS_rseq, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
    SYS_set_robust_list, SYS_setuid, SYS_tgkill, SYS_write, SYS_getrandom, SYS_sched_getaffinity,
    SYS_timer_create, SYS_timer_delete,
};
/* clang-format on */

static void allow_only_the_list(void)
{
    struct sock_filter code[2 * COUNT(allowed) + 2], *at = code;
    *at++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0);
    for (int i = 0; i < COUNT(allowed); i++) {
        *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed[i], 0, 1);
        *at++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    }
    *at = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    EXPECT(give_up_new_privileges() == 0);
    EXPECT(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                   &(struct sock_fprog){COUNT(code), code}) == 0);
}

static void forbid_writing_code(void)
{
    skip_unless(prctl(PR_SET_MDWE, 1UL, 0UL, 0UL, 0UL) == 0, "PR_SET_MDWE");
}

static void (*const restrictions[])(void) = {allow_only_the_list, forbid_writing_code};

static atomic_int arrived, signalled;
static atomic_bool released;
static pthread_mutex_t inheriting, robust;
static int never[2];

static void mutex_make(pthread_mutex_t *mutex, int protocol, int robustness, int sharing)
{
    pthread_mutexattr_t attributes;
    EXPECT(!pthread_mutexattr_init(&attributes) &&
           !pthread_mutexattr_setprotocol(&attributes, protocol) &&
           !pthread_mutexattr_setrobust(&attributes, robustness) &&
           !pthread_mutexattr_setpshared(&attributes, sharing) &&
           !pthread_mutex_init(mutex, &attributes));
}

static void count_signal(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
    signalled++;
}

static void stay_in_handler(int number UNUSED, siginfo_t *info UNUSED, void *context UNUSED)
{
    arrived++;
    AWAIT(released);
}

THREAD(read_until_cancelled)
{
    arrived++;
    while (read(never[0], &(char){0}, 1))
        continue;
    return NULL;
}

THREAD(compute)
{
    for (arrived++; !released;)
        continue;
    return NULL;
}

THREAD(wait_in_handler)
{
    raise(SIGUSR2);
    return NULL;
}

THREAD(wait_for_lock)
{
    arrived++;
    EXPECT(pthread_mutex_lock(&inheriting) == 0 && pthread_mutex_unlock(&inheriting) == 0);
    return NULL;
}

THREAD(die_with_lock)
{
    arrived++;
    AWAIT(released);
    if (pthread_mutex_lock(&robust) == EOWNERDEAD)
        EXPECT(pthread_mutex_consistent(&robust) == 0);
    return NULL;
}

static thread_fn *const roles[] = {read_until_cancelled, compute, wait_in_handler, wait_for_lock,
                                   die_with_lock};
static pthread_t crowd[3 * COUNT(roles)];

static void prepare(void)
{
    EXPECT(pipe(never) == 0);
    handle(SIGUSR1, count_signal, SA_RESTART);
    handle(SIGUSR2, stay_in_handler, 0);
    mutex_make(&inheriting, PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED, PTHREAD_PROCESS_PRIVATE);
    mutex_make(&robust, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST, PTHREAD_PROCESS_PRIVATE);
}

static void crowd_gather(void)
{
    arrived = 0;
    signalled = 0;
    released = false;
    EXPECT(pthread_mutex_lock(&inheriting) == 0);
    for (int i = 0; i < COUNT(crowd); i++)
        crowd[i] = start(roles[i % COUNT(roles)], NULL);
    AWAIT(arrived == COUNT(crowd));
    sleep_ms(SETTLE_MS);
}

static void crowd_dismiss(void)
{
    for (int i = 0; i < COUNT(crowd); i++) {
        char name[16];
        EXPECT(pthread_kill(crowd[i], SIGUSR1) == 0 && pthread_setname_np(crowd[i], "named") == 0);
        EXPECT(pthread_getname_np(crowd[i], name, sizeof name) == 0 && !strcmp(name, "named"));
    }
    EXPECT(setuid(getuid()) == 0 && pthread_mutex_unlock(&inheriting) == 0);
    AWAIT(signalled == COUNT(crowd));
    released = true;
    for (int i = 0; i < COUNT(crowd); i++) {
        bool reads = roles[i % COUNT(roles)] == read_until_cancelled;
        EXPECT(!reads || pthread_cancel(crowd[i]) == 0);
        EXPECT(finish(crowd[i]) == (reads ? PTHREAD_CANCELED : NULL));
    }
    EXPECT(pthread_mutex_lock(&robust) == EOWNERDEAD && pthread_mutex_consistent(&robust) == 0);
    EXPECT(pthread_mutex_unlock(&robust) == 0);
}

TEST_LOOP(threads_work_in_a_sandbox_that_came_before_them, COUNT(restrictions))
{
    prepare();
    restrictions[_i]();
    crowd_gather();
    crowd_dismiss();
}

TEST_LOOP(threads_work_in_a_sandbox_that_came_after_them, COUNT(restrictions))
{
    prepare();
    crowd_gather();
    restrictions[_i]();
    crowd_dismiss();
    crowd_gather();
    crowd_dismiss();
}

THREAD(nap)
{
    sleep_ms(2);
    EXPECT(poll(&(struct pollfd){never[0], POLLIN, 0}, 1, 2) == 0);
    return NULL;
}

TEST_LOOP(threads_work_when_no_descriptor_is_left, 2)
{
    EXPECT(pipe(never) == 0);
    if (_i)
        finish(start(nap, NULL));
    EXPECT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}) == 0);
    while (dup(never[0]) >= 0)
        continue;
    pthread_t computer = start(compute, NULL);
    run_threads(8, nap);
    released = true;
    finish(computer);
}

static void forbid_more_threads(void)
{
    EXPECT(geteuid() || setuid(NOBODY) == 0);
    EXPECT(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}) == 0);
}

TEST(the_first_thread_fails_to_start_at_the_limit_on_processes)
{
    pthread_t thread;
    forbid_more_threads();
    EXPECT(pthread_create(&thread, NULL, compute, NULL) == EAGAIN);
}

THREAD(sync_when_released)
{
    AWAIT(released);
    EXPECT(fsync((int)(long)arg) == 0);
    return nap(NULL);
}

TEST(waiting_threads_go_on_at_the_limit_on_processes)
{
    EXPECT(pipe(never) == 0);
    pthread_t thread = start(sync_when_released, (void *)(long)temporary_file());
    forbid_more_threads();
    released = true;
    finish(thread);
}

static struct shared {
    pthread_mutex_t mutex;
    atomic_bool held;
} *shared;

THREAD(hold_for_ever)
{
    EXPECT(pthread_mutex_lock(&shared->mutex) == 0);
    shared->held = true;
    sleep_ms(FAR_MS);
    return NULL;
}

static void hold_in_a_thread(void)
{
    finish(start(hold_for_ever, NULL));
}

TEST_LOOP(a_robust_lock_comes_free_when_its_holder_is_killed, 2)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    mutex_make(&shared->mutex, _i ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST,
               PTHREAD_PROCESS_SHARED);
    pid_t child = start_child(hold_in_a_thread);
    AWAIT(shared->held);
    EXPECT(kill(child, SIGKILL) == 0 && pthread_mutex_lock(&shared->mutex) == EOWNERDEAD);
    EXPECT(finish_child(child) == -SIGKILL);
}
