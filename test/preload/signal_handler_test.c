/* What a handler finds and may do: masks, stacks, jumps and faults. */
#include "test/preload/recorder.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { THREADS = 4, ALTERNATE_SIZE = 64 << 10 };

static __thread sigjmp_buf escape;
static __thread void *fault_address;
static atomic_int count;

TEST(sigaction_flags_and_mask_apply)
{
    struct sigaction old,
        action = {.sa_sigaction = record, .sa_flags = SA_SIGINFO, .sa_mask = set_of(SIGSYS)};
    EXPECT(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    EXPECT(sigismember(&recorded.mask, SIGUSR1) && sigismember(&recorded.mask, SIGSYS));
    EXPECT(!is_blocked(SIGUSR1) && !is_blocked(SIGSYS));
    EXPECT(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_sigaction == record);
    EXPECT(sigismember(&old.sa_mask, SIGSYS) && !(old.sa_flags & (SA_RESTART | SA_ONSTACK)));

    handle(SIGUSR1, record, SA_NODEFER | SA_RESETHAND);
    EXPECT(raise(SIGUSR1) == 0 && !sigismember(&recorded.mask, SIGUSR1));
    EXPECT(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
    EXPECT(sigaction(SIGSYS, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
    EXPECT_ERROR(sigaction(SIGKILL, &action, NULL), EINVAL);
}

static void edit_saved_mask(int signal UNUSED, siginfo_t *info UNUSED, void *context)
{
    sigset_t *saved = &((ucontext_t *)context)->uc_sigmask;
    EXPECT(sigismember(saved, SIGHUP) && !sigismember(saved, SIGUSR1));
    sigaddset(saved, SIGUSR2);
    mask(SIG_BLOCK, SIGINT);
}

TEST(returning_from_a_handler_installs_the_mask_in_its_context)
{
    handle(SIGUSR1, edit_saved_mask, 0);
    mask(SIG_UNBLOCK, SIGINT);
    mask(SIG_BLOCK, SIGHUP);
    raise(SIGUSR1);
    EXPECT(is_blocked(SIGHUP) && is_blocked(SIGUSR2) && !is_blocked(SIGINT));
}

static __thread char *alternate;

static void use_alternate_stack(void)
{
    static char stacks[THREADS][ALTERNATE_SIZE];
    static atomic_int used;
    stack_t old;
    alternate = stacks[used++];
    EXPECT(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = ALTERNATE_SIZE}, &old) == 0);
    EXPECT(old.ss_flags == SS_DISABLE);
}

static bool is_on_alternate_stack(const void *frame)
{
    return (size_t)((const char *)frame - alternate) < ALTERNATE_SIZE;
}

static void sleep_on_alternate_stack(int signal UNUSED, siginfo_t *info UNUSED, void *arg UNUSED)
{
    stack_t now = {0};
    sleep_ms(5);
    EXPECT(is_on_alternate_stack(&now) && sigaltstack(NULL, &now) == 0);
    EXPECT(now.ss_sp == alternate && now.ss_flags == SS_ONSTACK);
    EXPECT_ERROR(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL), EPERM);
    count++;
}

THREAD(raise_with_alternate_stack)
{
    use_alternate_stack();
    sleep_ms(1);
    raise(SIGUSR1);
    return NULL;
}

TEST(each_thread_has_its_own_alternate_stack_and_may_block_on_it)
{
    handle(SIGUSR1, sleep_on_alternate_stack, SA_ONSTACK);
    run_threads(THREADS, raise_with_alternate_stack);
    EXPECT(count == THREADS);
}

TEST_LOOP(the_alternate_stack_is_used_only_when_asked_for, 2)
{
    use_alternate_stack();
    handle(SIGUSR1, record, _i ? SA_ONSTACK : 0);
    kill(getpid(), SIGUSR1);
    EXPECT(recorded.count == 1 && is_on_alternate_stack(recorded.frame) == _i);
}

static void jump_out(int signal, siginfo_t *info, void *context UNUSED)
{
    fault_address = info->si_addr;
    siglongjmp(escape, signal);
}

THREAD(read_until_jumped_out)
{
    static atomic_int jumps;
    char byte;
    if (sigsetjmp(escape, 1))
        jumps++;
    count++;
    EXPECT(!is_blocked(SIGUSR1) && read(*(int *)arg, &byte, 1) == 1);
    return (void *)(long)jumps;
}

TEST(a_handler_can_jump_out_of_a_blocked_call_and_leave_no_wait_behind)
{
    int ends[2];
    EXPECT(pipe(ends) == 0);
    handle(SIGUSR1, jump_out, SA_RESTART);
    pthread_t thread = start(read_until_jumped_out, ends);
    for (int round = 1; round <= 5; round++) {
        AWAIT(count == round);
        sleep_ms(2);
        pthread_kill(thread, SIGUSR1);
    }
    AWAIT(count == 6);
    EXPECT(write(ends[1], "x", 1) == 1 && (long)finish(thread) == 5);
}

static char *forbidden_page(void)
{
    char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(page != MAP_FAILED);
    return page;
}

THREAD(fault_and_jump)
{
    char *volatile page = forbidden_page();
    char *volatile past_end = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, temporary_file(), 0);
    if (sigsetjmp(escape, 1) != SIGSEGV)
        *(volatile char *)page = 1;
    EXPECT(fault_address == page);
    sleep_ms(1);
    if (sigsetjmp(escape, 1) != SIGBUS)
        *(volatile char *)past_end = 1;
    EXPECT(fault_address == past_end);
    return NULL;
}

TEST(a_fault_goes_to_the_thread_that_made_it)
{
    handle(SIGSEGV, jump_out, 0);
    handle(SIGBUS, jump_out, 0);
    run_threads(THREADS, fault_and_jump);
}

static void allow_access(int signal UNUSED, siginfo_t *info, void *context UNUSED)
{
    EXPECT(info->si_code == SEGV_ACCERR);
    sleep_ms(1);
    EXPECT(mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE) == 0);
    count++;
}

THREAD(fault_and_retry)
{
    volatile char *page = forbidden_page();
    *page = 7;
    EXPECT(*page == 7);
    return NULL;
}

TEST(a_handler_can_mend_a_fault_and_return)
{
    handle(SIGSEGV, allow_access, 0);
    run_threads(THREADS, fault_and_retry);
    EXPECT(count == THREADS);
}

static long recurse(const volatile char *outer)
{
    volatile char frame[256] = {*outer};
    return *outer ? recurse(frame) + frame[1] : 0;
}

THREAD(overflow_and_jump)
{
    use_alternate_stack();
    if (!sigsetjmp(escape, 1))
        recurse("x");
    sleep_ms(1);
    EXPECT(fault_address);
    return NULL;
}

TEST(a_stack_overflow_is_caught_on_the_alternate_stack)
{
    handle(SIGSEGV, jump_out, SA_ONSTACK);
    run_threads(2, overflow_and_jump);
}

#ifdef __x86_64__
static void skip_instruction(int signal UNUSED, siginfo_t *info UNUSED, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_RIP] += 2;
    registers[REG_RAX] += 1;
}

THREAD(run_illegal_instruction)
{
    __asm__ volatile("ud2" : "+a"(arg));
    return arg;
}

TEST(a_handler_can_change_the_registers_of_a_fault)
{
    handle(SIGILL, skip_instruction, 0);
    EXPECT((long)finish(start(run_illegal_instruction, (void *)41)) == 42);
}
#endif
