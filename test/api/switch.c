/* What the context switch must keep. */
#include "support.h"

#include <fenv.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

static void *check_alignment(void *unused)
{
    _Alignas(16) char aligned[16];
    volatile uintptr_t address = (uintptr_t)aligned;
    EXPECT_EQ(address % 16, 0);
    snprintf(aligned, sizeof aligned, "%.1f", 7.5);
    note(aligned[2]);
    return unused;
}

STACK_TEST(the_entry_stack_is_aligned)
{
    start(STACKS, check_alignment, NULL);
    join(spawn(STACKS, check_alignment, NULL));
    EXPECT_NOTES("55");
}

/* Keeps more integers and doubles live across `pause` than there are callee-saved registers. */
__attribute__((noinline)) static long churn(long seed, int turns, void (*pause)(void))
{
    unsigned long a = seed, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, i = 9, j = 10;
    double p = (double)seed, q = 2, r = 3, s = 4, t = 5, u = 6, v = 7, w = 8;
    while (turns--) {
        pause();
        a += j, b ^= a, c += b, d ^= c, e += d, f ^= e, g += f, h ^= g, i += h, j ^= i;
        p += (double)(a & 7), q = p - q, r = q - r, s = r - s, t += 1, u = t - u, v += u, w += v;
    }
    return (long)((a ^ b ^ c ^ d ^ e ^ f ^ g ^ h ^ i ^ j) >> 8) +
           (long)(p + q + r + s + t + u + v + w);
}

static void do_not_pause(void)
{
}

static void *churn_and_compare(void *seed)
{
    EXPECT_EQ(churn(AS_NUMBER(seed), 200, co_sched_yield),
              churn(AS_NUMBER(seed), 200, do_not_pause));
    return NULL;
}

static void churn_in_three_tasks(const stCoRoutineAttr_t *attr)
{
    co_task_t tasks[3];
    for (int i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = spawn(attr, churn_and_compare, AS_POINTER(1000 * i));
    churn_and_compare(AS_POINTER(77));
    join_all(tasks, COUNT_OF(tasks));
}

STACK_TEST(registers_survive_switches)
{
    churn_in_three_tasks(STACKS);
}

static atomic_int signals_seen;

static void scribble_on_stack(int number)
{
    volatile char junk[2048];
    for (size_t i = 0; i < sizeof junk; i++)
        junk[i] = (char)number;
    signals_seen++;
}

STACK_TEST(signals_in_mid_switch_do_no_harm)
{
    struct sigaction action = {.sa_handler = scribble_on_stack, .sa_flags = SA_RESTART};
    struct timeval period = {.tv_usec = is_native() ? 100 : 1000};
    EXPECT_OK(sigaction(SIGALRM, &action, NULL));
    EXPECT_OK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
    while (signals_seen < scaled(2000))
        churn_in_three_tasks(STACKS);
    EXPECT_OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL));
}

static void pause_in_every_way(void)
{
    co_sched_yield();
    EXPECT_OK(co_sleep(CO_USEC(100)));
}

static void *keep_errno(void *value)
{
    errno = (int)AS_NUMBER(value);
    co_yield_ct();
    pause_in_every_way();
    note(errno);
    return NULL;
}

STACK_TEST(errno_is_per_coroutine)
{
    const stCoRoutineAttr_t *attr = STACKS;
    errno = EDOM;
    stCoRoutine_t *both[] = {start(attr, keep_errno, AS_POINTER('a')),
                             start(attr, keep_errno, AS_POINTER('b'))};
    co_resume(both[0]);
    co_resume(both[1]);
    EXPECT_EQ(errno, EDOM);
    run_loop();
    EXPECT_EQ(errno, EDOM);
    EXPECT_NOTES("ab");
}

/* On x86-64 fegetround reads only the x87's control word, and this division obeys only SSE's. */
__attribute__((noinline)) static double third(void)
{
    volatile double one = 1, three = 3;
    return one / three;
}

static void *keep_rounding(void *mode)
{
    EXPECT_OK(fesetround((int)AS_NUMBER(mode)));
    volatile double before = third();
    pause_in_every_way();
    EXPECT_EQ(fegetround(), mode);
    EXPECT(third() == before);
    return NULL;
}

STACK_TEST(the_rounding_mode_is_per_coroutine)
{
    co_task_t tasks[] = {spawn(STACKS, keep_rounding, AS_POINTER(FE_UPWARD)),
                         spawn(STACKS, keep_rounding, AS_POINTER(FE_DOWNWARD))};
    keep_rounding(AS_POINTER(FE_TONEAREST));
    join_all(tasks, COUNT_OF(tasks));
    EXPECT_EQ(fegetround(), FE_TONEAREST);
}

static int check_stack_header(struct dl_phdr_info *object, size_t size, void *found)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_GNU_STACK)
            continue;
        EXPECT(!(object->dlpi_phdr[i].p_flags & PF_X));
        *(int *)found += !*object->dlpi_name;
    }
    return 0;
}

TEST(nothing_asks_for_an_executable_stack)
{
    int found_in_program = 0;
    dl_iterate_phdr(check_stack_header, &found_in_program);
    EXPECT_LE(1, found_in_program);
}
