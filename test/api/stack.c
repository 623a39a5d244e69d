/* The sizes of private stacks, and the sharing of shared ones. */
#include "support.h"

#include <alloca.h>

/* Fills `size` bytes of stack with a pattern of its own, and checks it after each of two yields. */
static void *keep_bytes(void *size)
{
    size_t count = AS_NUMBER(size);
    volatile unsigned char *bytes = alloca(count);
    for (size_t i = count; i--;)
        bytes[i] = (unsigned char)(i * 7 + count);
    for (int turn = 0; turn < 2; turn++) {
        co_yield_ct();
        for (size_t i = 0; i < count; i++)
            EXPECT_EQ(bytes[i], (unsigned char)(i * 7 + count));
    }
    return NULL;
}

static void finish_keepers(stCoRoutine_t **keepers, int count)
{
    for (int turn = 0; turn < 2 * count; turn++)
        co_resume(keepers[turn % count]);
    for (int i = 0; i < count; i++) {
        EXPECT_EQ(info_of(keepers[i]).state, CO_DONE);
        co_release(keepers[i]);
    }
}

static const int sizes[] = {0, 20000, 64 * KIB, 128 * KIB + 1, 1000000, 9 * MIB};

TEST_LOOP(a_stack_is_as_big_as_was_asked, 2 * COUNT_OF(sizes))
{
    int asked = sizes[_i / 2], promised = asked ? asked : 128 * KIB;
    stCoRoutineAttr_t attr = {.stack_size = asked};
    if (_i % 2)
        attr = (stCoRoutineAttr_t){.share_stack = co_alloc_sharestack(1, asked)};
    /* What is left over is for our own frames and the library's. */
    stCoRoutine_t *co = start(&attr, keep_bytes, AS_POINTER(promised - (SANITIZED ? 12 : 5) * KIB));
    EXPECT_LE(promised, info_of(co).stack_size);
    finish_keepers(&co, 1);
}

TEST(stack_sizes_run_from_one_byte_to_a_gibibyte)
{
    stCoRoutineAttr_t attr = {.stack_size = 1};
    EXPECT_LE(sysconf(_SC_PAGESIZE), info_of(start(&attr, return_arg, NULL)).stack_size);
    attr.stack_size = 1024 * MIB;
    EXPECT_LE(attr.stack_size, info_of(start(&attr, return_arg, NULL)).stack_size);
    stCoRoutine_t *co;
    attr.stack_size++;
    EXPECT_EQ(co_create(&co, &attr, return_arg, NULL), EINVAL);
    attr.stack_size = -1;
    EXPECT_EQ(co_create(&co, &attr, return_arg, NULL), EINVAL);
}

TEST(shared_stacks_keep_live_bytes_of_every_size)
{
    stCoRoutineAttr_t attr = {.share_stack = co_alloc_sharestack(3, 0)};
    stCoRoutine_t *keepers[40];
    uint64_t seed = 1;
    for (int i = 0; i < COUNT_OF(keepers); i++)
        keepers[i] =
            start(&attr, keep_bytes, AS_POINTER(1 + random_below(&seed, 100000 >> i % 12)));
    finish_keepers(keepers, COUNT_OF(keepers));
    EXPECT_OK(co_free_sharestack(attr.share_stack));
}

static void *publish_frame(void *where)
{
    *(void **)where = __builtin_frame_address(0);
    return yield_once(NULL);
}

TEST(shared_stacks_are_handed_out_in_turn)
{
    stCoRoutineAttr_t attr = {.share_stack = co_alloc_sharestack(3, 0)};
    void *frames[6];
    for (int i = 0; i < 6; i++)
        start(&attr, publish_frame, &frames[i]);
    for (int i = 0; i < 3; i++)
        EXPECT(frames[i] == frames[i + 3] && frames[i] != frames[i + 1]);
}

static volatile int *published;

static void *publish_local(void *unused)
{
    volatile int local = 0;
    published = &local;
    co_yield_ct();
    note(local);
    published = NULL;
    return unused;
}

TEST(a_shared_stack_is_not_copied_without_a_conflict)
{
    stCoRoutineAttr_t attr = {.share_stack = co_alloc_sharestack(2, 0)};
    stCoRoutine_t *co = start(&attr, publish_local, NULL);
    start(&attr, yield_once, NULL);
    *published = 'x'; /* A copy would overwrite this when it came back. */
    co_resume(co);
    EXPECT_NOTES("x");
}

TEST_LOOP(the_owner_of_a_shared_stack_can_be_released_or_reset, 2)
{
    stCoRoutine_t *keepers[] = {start(stack_kind(1), keep_bytes, AS_POINTER(3000)), NULL};
    stCoRoutine_t *owner = start(stack_kind(1), keep_bytes, AS_POINTER(500));
    (_i ? co_reset : co_release)(owner);
    keepers[1] = start(stack_kind(1), keep_bytes, AS_POINTER(70));
    finish_keepers(keepers, 2);
}

TEST(shared_stacks_are_freed_only_once_unused)
{
    stCoRoutine_t *co = create(stack_kind(1), return_arg, NULL);
    stShareStack_t *stacks = stack_kind(1)->share_stack;
    EXPECT_EQ(co_free_sharestack(stacks), EBUSY);
    co_resume(co);
    EXPECT_EQ(co_free_sharestack(stacks), EBUSY);
    co_release(co);
    co_task_t task = spawn(stack_kind(1), return_arg, NULL);
    EXPECT_EQ(co_free_sharestack(stacks), EBUSY);
    join(task);
    EXPECT_OK(co_free_sharestack(stacks));
}

static void *try_shared_stack(void *unused)
{
    stCoRoutine_t *co;
    int error = co_create(&co, stack_kind(1), return_arg, unused);
    EXPECT_EQ(co_spawn(NULL, stack_kind(1), return_arg, unused), error);
    run_loop();
    return AS_POINTER(error);
}

TEST(shared_stacks_serve_one_thread_at_a_time)
{
    stCoRoutine_t *co = start(stack_kind(1), yield_once, NULL);
    EXPECT_EQ(on_thread(try_shared_stack, NULL), EPERM);
    co_release(co);
    EXPECT_OK(on_thread(try_shared_stack, NULL));
    EXPECT_OK(co_free_sharestack(stack_kind(1)->share_stack));
}

TEST(a_measured_stack_starts_clean)
{
    stCoRoutineAttr_t attr = {.flags = CO_MEASURE_STACK};
    co_release(start(NULL, keep_bytes, AS_POINTER(100000)));
    for (int depth = 80000; depth >= 20000; depth /= 2) {
        stCoRoutine_t *co = start(&attr, keep_bytes, AS_POINTER(depth));
        size_t used;
        EXPECT_OK(co_stack_used(co, &used));
        EXPECT_LE(depth - 16, used);
        EXPECT_LE(used, depth + 12 * KIB);
        co_release(co);
    }
}
