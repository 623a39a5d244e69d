/* libco's style: two coroutines, made and started by hand, pass items through a condition. They
 * share a thread and switch only when they wait, so the queue needs no lock. */
#include "example.h"

enum { ITEMS = 5 };

static int queue[ITEMS], produced, consumed;
static stCoCond_t *not_empty;

static void *produce(void *unused)
{
    co_enable_hook_sys();
    for (int item = 1; item <= ITEMS; item++) {
        queue[produced++] = item;
        printf("produced %d\n", item);
        co_cond_signal(not_empty);
        poll(NULL, 0, 10); /* With hooks on, this parks only the producer. */
    }
    return unused;
}

static void *consume(void *unused)
{
    while (consumed < ITEMS) {
        while (consumed == produced)
            check(co_cond_timedwait(not_empty, -1), "co_cond_timedwait");
        printf("consumed %d\n", queue[consumed++]);
    }
    return unused;
}

int main(void)
{
    stCoRoutine_t *consumer, *producer;
    not_empty = allocated(co_cond_alloc());
    check(co_create(&consumer, NULL, consume, NULL), "co_create");
    check(co_create(&producer, NULL, produce, NULL), "co_create");

    co_resume(consumer);
    co_resume(producer);
    co_eventloop(co_get_epoll_ct(), NULL, NULL);

    co_release(producer);
    co_release(consumer);
    co_cond_free(not_empty);
}
