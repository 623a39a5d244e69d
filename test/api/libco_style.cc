/* Code as it is written for libco, and CO_ROUTINE_SPECIFIC. */
#include "co_routine.h"
#include "co_routine_specific.h"
#include "support.h"

#include <string>

int co_accept(int fd, struct sockaddr *addr, socklen_t *len);

namespace
{
struct plain_data {
    int number;
    char text[100];
};

struct alignas(64) rich_data {
    std::string text;
    int untouched;

    rich_data() : text("fresh")
    {
    }
    ~rich_data()
    {
        note(text[0]);
    }
};
} // namespace

CO_ROUTINE_SPECIFIC(plain_data, plain);
static CO_ROUTINE_SPECIFIC(rich_data, rich);

static void *keep_plain_data(void *number)
{
    EXPECT(plain->number == 0 && plain->text[99] == 0);
    plain->number = (int)AS_NUMBER(number);
    plain->text[99] = 'x';
    co_sched_yield();
    EXPECT_EQ((*plain).number, number);
    return nullptr;
}

STACK_TEST(a_specific_variable_starts_zeroed_in_each_coroutine_and_thread)
{
    pthread_t thread = start_thread(keep_plain_data, AS_POINTER(1));
    co_task_t tasks[] = {spawn(STACKS, keep_plain_data, AS_POINTER(2)),
                         spawn(STACKS, keep_plain_data, AS_POINTER(3))};
    keep_plain_data(AS_POINTER(4));
    join_all(tasks, COUNT_OF(tasks));
    join(spawn(STACKS, keep_plain_data, AS_POINTER(5)));
    join_thread(thread);
}

static void *sign_rich_data(void *letter)
{
    EXPECT(rich->text == "fresh" && rich->untouched == 0 && AS_NUMBER(&*rich) % 64 == 0);
    rich->text.assign(100, (char)AS_NUMBER(letter));
    rich->untouched = 1;
    return nullptr;
}

TEST(a_specific_variable_is_destroyed_with_its_owner)
{
    stCoRoutine_t *co = start(nullptr, sign_rich_data, AS_POINTER('c'));
    join(spawn(nullptr, sign_rich_data, AS_POINTER('t')));
    on_thread(sign_rich_data, AS_POINTER('p'));
    co_release(co);
    EXPECT_NOTES("tpc");
}

static int ticks_left = 3;

static void *tick(void *)
{
    co_enable_hook_sys();
    EXPECT_EQ(co_accept(-1, nullptr, nullptr), -1);
    for (;;) {
        struct pollfd nothing = {-1, POLLIN, 0};
        EXPECT_OK(co_poll(co_get_epoll_ct(), &nothing, 1, 1));
        ticks_left--;
    }
}

static int stop_after_ticks(void *)
{
    return ticks_left > 0 ? 0 : -1;
}

TEST(a_program_for_libco_runs)
{
    stCoRoutineAttr_t attr;
    EXPECT(!attr.stack_size && !attr.share_stack && !attr.name && !attr.flags && !attr.worker);
    attr.share_stack = co_alloc_sharestack(1, 1024 * 128);
    stCoRoutine_t *co = nullptr;
    pfn_co_routine_t routine = tick;
    pfn_co_eventloop_t callback = stop_after_ticks;
    EXPECT_OK(co_create(&co, &attr, routine, nullptr));
    co_resume(co);
    co_eventloop(co_get_epoll_ct(), callback, nullptr);
    EXPECT_LE(ticks_left, 0);
    co_release(co);
    EXPECT_OK(co_free_sharestack(attr.share_stack));
}
