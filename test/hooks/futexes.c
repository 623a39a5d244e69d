/* Every way to wake a futex reaches a parked task, and every way to wait on one parks. */
#include "runtime/base/linux.h"
#include "test/hooks/hooks.h"

#include <linux/futex.h>
#include <sys/mman.h>

enum { WORDS = 600, SIZE_32 = 2, FLAGS = SIZE_32 | FUTEX_PRIVATE_FLAG };

struct entry {
    uint64_t value, address;
    uint32_t flags, reserved;
};

static uint32_t words[WORDS], other;
static int way, word_count;

static void await_word(int index)
{
    while (!__atomic_load_n(&words[index], __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &words[index], FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void wake_words(int number)
{
    (void)number;
    for (uint32_t *word = words; word < words + word_count; word++) {
        __atomic_store_n(word, 1, __ATOMIC_SEQ_CST);
        if (way == 0)
            syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
        else if (way == 1)
            syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 1, 0, &other, 1);
        else
            syscall(SYS_futex, &other, FUTEX_WAKE_OP_PRIVATE, 1, 1, word,
                    FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 1));
    }
}

SCENARIO_LOOP(handler_wakes_a_futex, 6)
{
    static actor_t waiters[WORDS];
    way = variant / 2;
    word_count = variant % 2 ? WORDS : 1;
    for (int i = 0; i < word_count; i++)
        waiters[i] = actor_start(await_word, i);
    await_parked(waiters[word_count - 1]);
    handle_signal(SIGUSR1, wake_words);
    EXPECT_OK(raise(SIGUSR1));
    for (int i = 0; i < word_count; i++)
        actor_join(waiters[i]);
}

static void need_futex2(void)
{
    skip_unless(syscall(SYS_futex_wake, &other, (long)UINT32_MAX, 1, FLAGS) == 0,
                "the futex calls of Linux 6.7");
}

SCENARIO(futex_wake_and_futex_requeue_reach_parked_tasks)
{
    need_futex2();
    actor_t first = actor_start(await_word, 0), second = actor_start(await_word, 0);
    await_parked(second);
    words[0] = 1;
    EXPECT_EQ(syscall(SYS_futex_wake, words, (long)UINT32_MAX, 0, FLAGS), 0);
    struct entry pair[] = {{0, (uintptr_t)words, FLAGS, 0}, {0, (uintptr_t)&other, FLAGS, 0}};
    EXPECT_FAILS(syscall(SYS_futex_requeue, pair, 0, 1, 1), EAGAIN);
    pair[0].value = 1;
    EXPECT_EQ(syscall(SYS_futex_requeue, pair, 0, 1, 1), 2);
    actor_join(first);
    EXPECT_EQ(syscall(SYS_futex_wake, &other, (long)UINT32_MAX, 5, FLAGS), 1);
    actor_join(second);
}

static uint32_t *target;

static void wake_target(int operation)
{
    while (syscall(SYS_futex, target, operation, 1) == 0)
        let_others_run();
}

static long wait_as(bool vector, int flags, uint32_t value, const struct timespec *until)
{
    struct entry pair[] = {{0, (uintptr_t)&other, FLAGS, 0}, {value, (uintptr_t)target, flags, 0}};
    return vector ? syscall(SYS_futex_waitv, pair, 2, 0, until, CLOCK_REALTIME)
                  : syscall(SYS_futex_wait, target, (long)value, (long)UINT32_MAX, flags, until,
                            CLOCK_REALTIME);
}

SCENARIO_LOOP(futex_wait_and_futex_waitv_park, 4)
{
    need_futex2();
    bool vector = variant % 2, shared = variant / 2;
    int flags = shared ? SIZE_32 : FLAGS;
    target =
        shared ? mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) : words;
    EXPECT_FAILS(wait_as(vector, flags, 1, NULL), EAGAIN);
    EXPECT_FAILS(wait_as(vector, flags | 64, 0, NULL), EINVAL);
    EXPECT_FAILS(wait_as(vector, flags, 0, &(struct timespec){1, 0}), ETIMEDOUT);
    cue(wake_target, shared ? FUTEX_WAKE : FUTEX_WAKE_PRIVATE);
    EXPECT_EQ(PARKS(wait_as(vector, flags, 0, NULL)), vector);
}
