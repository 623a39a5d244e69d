/* Channels, and select over them. */
#include "support.h"

static co_chan_t *chan, *other;

static void *send_letter(void *letter)
{
    char local = (char)AS_NUMBER(letter);
    return AS_POINTER(co_chan_send(chan, &local, CO_FOREVER));
}

static void *note_received(void *unused)
{
    (void)unused;
    char letter;
    int error = co_chan_recv(chan, &letter, CO_FOREVER);
    note(error ? '-' : letter);
    return AS_POINTER(error);
}

TEST_LOOP(blocked_senders_are_served_in_order_after_the_buffer, 6)
{
    int capacity = _i / 2;
    chan = co_chan_alloc(1, capacity);
    for (int letter = 'a'; letter <= 'e'; letter++)
        spawn(stack_kind(_i % 2), send_letter, AS_POINTER(letter));
    settle();
    EXPECT_EQ(loop_stats().blocked, 5 - capacity);
    EXPECT_EQ(co_chan_free(chan), EBUSY);
    EXPECT_OK(note_received(NULL));
    EXPECT_EQ(co_chan_send(chan, "z", 0), ETIMEDOUT);
    for (int i = 0; i < 4; i++)
        EXPECT_OK(note_received(NULL));
    EXPECT_NOTES("abcde");
}

STACK_TEST(blocked_receivers_are_served_in_order)
{
    chan = co_chan_alloc(1, 0);
    co_task_t tasks[] = {spawn(STACKS, note_received, NULL), spawn(STACKS, note_received, NULL)};
    settle();
    EXPECT_OK(co_chan_send(chan, "a", 0));
    EXPECT_NOTES("");
    join(tasks[0]);
    EXPECT_OK(co_chan_send(chan, "b", 0));
    join(tasks[1]);
    EXPECT_NOTES("ab");
}

enum { LARGEST = 20000, ELEMENTS = 20 };
static const int element_sizes[] = {0, 1, 3, 8, 16, 100, LARGEST};
static int element_size;

static void *move_elements(void *sending)
{
    unsigned char element[LARGEST + 1];
    for (int number = 1; number <= ELEMENTS; number++) {
        memset(element, sending ? number : 0, sizeof element);
        EXPECT_OK(sending ? co_chan_send(chan, element, HOUR) : co_chan_recv(chan, element, HOUR));
        for (int i = 0; !sending && i <= element_size; i++)
            EXPECT_EQ(element[i], i < element_size ? number : 0);
    }
    return NULL;
}

TEST_LOOP(elements_of_any_size_arrive_whole, 2 * COUNT_OF(element_sizes))
{
    element_size = element_sizes[_i / 2];
    for (int capacity = 0; capacity <= 3; capacity += 3) {
        chan = co_chan_alloc(element_size, capacity);
        co_task_t tasks[] = {spawn(stack_kind(_i % 2), move_elements, NULL),
                             spawn(stack_kind(_i % 2), move_elements, chan)};
        join_all(tasks, COUNT_OF(tasks));
        EXPECT_OK(co_chan_free(chan));
    }
}

STACK_TEST(closing_fails_senders_and_keeps_the_buffer)
{
    chan = co_chan_alloc(1, 2);
    EXPECT_OK(co_chan_send(chan, "a", 0) || co_chan_send(chan, "b", 0));
    co_task_t sender = spawn(STACKS, send_letter, AS_POINTER('c'));
    settle();
    EXPECT_OK(co_chan_close(chan));
    EXPECT_EQ(co_chan_close(chan), EPIPE);
    EXPECT_EQ(join(sender), EPIPE);
    EXPECT_OK(co_chan_recv(chan, NULL, 0));
    EXPECT_EQ(co_chan_send(chan, "d", 0), EPIPE);
    EXPECT_OK(note_received(NULL));
    EXPECT_EQ(note_received(NULL), EPIPE);
    EXPECT_NOTES("b-");
}

STACK_TEST(closing_wakes_every_receiver)
{
    chan = co_chan_alloc(1, 0);
    co_task_t tasks[] = {spawn(STACKS, note_received, NULL), spawn(STACKS, note_received, NULL)};
    settle();
    EXPECT_OK(co_chan_close(chan));
    EXPECT(join(tasks[0]) == EPIPE && join(tasks[1]) == EPIPE);
}

TEST_LOOP(a_message_that_races_with_a_cancel_is_not_lost, 2)
{
    chan = co_chan_alloc(1, 1);
    co_task_t task = spawn(NULL, note_received, NULL);
    settle();
    EXPECT_OK(_i ? co_chan_send(chan, "a", 0) || co_cancel(task)
                 : co_cancel(task) || co_chan_send(chan, "a", 0));
    bool received = join(task) == 0;
    EXPECT_EQ(co_chan_recv(chan, NULL, 0), received ? ETIMEDOUT : 0);
}

static void *select_either_way(void *unused)
{
    (void)unused;
    char in = '-', out = 'o';
    int chosen;
    co_case_t cases[] = {{.op = CO_SKIP, .chan = chan},
                         {.op = CO_RECV, .chan = chan, .element = &in},
                         {.op = CO_SEND, .chan = other, .element = &out}};
    int error = co_select(cases, COUNT_OF(cases), CO_FOREVER, &chosen);
    note('0' + chosen);
    note(in);
    return AS_POINTER(error);
}

static co_task_t start_select(const stCoRoutineAttr_t *attr)
{
    co_task_t task = spawn(attr, select_either_way, NULL);
    join(spawn(attr, return_arg, NULL));
    return task;
}

STACK_TEST(a_waiting_select_performs_one_case_alone)
{
    char letter;
    chan = co_chan_alloc(1, 0);
    other = co_chan_alloc(1, 0);

    co_task_t task = start_select(STACKS);
    EXPECT_OK(co_chan_send(chan, "i", 0));
    EXPECT_EQ(co_chan_recv(other, &letter, 0), ETIMEDOUT);
    EXPECT_OK(join(task));
    EXPECT_NOTES("1i");

    task = start_select(STACKS);
    EXPECT_OK(co_chan_recv(other, &letter, 0));
    EXPECT_EQ(letter, 'o');
    EXPECT_EQ(co_chan_send(chan, "i", 0), ETIMEDOUT);
    EXPECT_OK(join(task));
    EXPECT_NOTES("2-");

    task = start_select(STACKS);
    EXPECT_OK(co_chan_close(other));
    EXPECT_EQ(join(task), EPIPE);
    EXPECT_NOTES("2-");
}

TEST(a_select_does_not_trade_with_itself)
{
    other = chan = co_chan_alloc(1, 0);
    co_task_t task = start_select(NULL);
    EXPECT_EQ(co_join_timed(task, NULL, CO_MSEC(2)), ETIMEDOUT);
    EXPECT_OK(note_received(NULL));
    EXPECT_OK(join(task));
}

TEST(a_select_with_no_case_only_times_out)
{
    int chosen = 0;
    EXPECT_EQ(co_select(&(co_case_t){.op = CO_SKIP}, 1, CO_MSEC(1), &chosen), ETIMEDOUT);
    EXPECT_EQ(chosen, -1);
}

TEST(ready_cases_are_chosen_evenly)
{
    enum { DRAWS = 6000 };
    int ends[2], wins[6] = {0}, chosen;
    EXPECT_OK(pipe(ends));
    chan = co_chan_alloc(1, DRAWS);
    other = co_chan_alloc(1, 0);
    /* Idle cases bunched in front would favour the next ready one if select only rotated. */
    co_case_t idle = {.op = CO_RECV, .chan = other}, ready = {CO_SEND, chan, "x", 0};
    co_case_t cases[] = {idle, idle, idle, ready, ready, {.op = CO_WRITABLE, .fd = ends[1]}};
    for (int draw = 0; draw < DRAWS; draw++) {
        EXPECT_OK(co_select(cases, COUNT_OF(cases), 0, &chosen));
        wins[chosen]++;
    }
    for (int i = 3; i < 6; i++)
        EXPECT_LE(DRAWS / 4, wins[i]);
}

static co_chan_t *many[300];

static void *select_among_many(void *unused)
{
    (void)unused;
    co_case_t cases[COUNT_OF(many)];
    int chosen;
    for (int i = 0; i < COUNT_OF(many); i++)
        cases[i] = (co_case_t){.op = CO_RECV, .chan = many[i]};
    EXPECT_OK(co_select(cases, COUNT_OF(many), CO_FOREVER, &chosen));
    return AS_POINTER(chosen);
}

STACK_TEST(a_select_may_have_hundreds_of_cases)
{
    for (int i = 0; i < COUNT_OF(many); i++)
        many[i] = co_chan_alloc(1, 0);
    co_task_t task = spawn(STACKS, select_among_many, NULL);
    EXPECT_OK(co_chan_send(many[290], "x", CO_FOREVER));
    EXPECT_EQ(join(task), 290);
    for (int i = 0; i < COUNT_OF(many); i++)
        EXPECT_OK(co_chan_free(many[i]));
}

static void *send_and_free_all(void *unused)
{
    EXPECT_OK(co_chan_send(many[0], "x", 0));
    for (int i = 0; i < COUNT_OF(many); i++)
        EXPECT_OK(co_chan_free(many[i]));
    return unused;
}

STACK_TEST(channels_can_be_freed_before_the_thread_of_an_ended_select_has_noticed)
{
    for (int i = 0; i < COUNT_OF(many); i++)
        many[i] = co_chan_alloc(1, 0);
    co_task_t task = spawn(STACKS, select_among_many, NULL);
    co_sched_yield();
    on_thread(send_and_free_all, NULL);
    EXPECT_EQ(join(task), 0);
    EXPECT_OK(co_cond_free(co_cond_alloc()));
}
