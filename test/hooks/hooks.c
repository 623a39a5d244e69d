#include "test/hooks/hooks.h"

typedef struct {
    void (*fn)(int);
    int number;
} job_t;

static void *run_job(void *arg)
{
    job_t job = *(job_t *)arg;
    free(arg);
    let_others_run();
    job.fn(job.number);
    return NULL;
}

pthread_t thread_start(void (*fn)(int), int number)
{
    pthread_t thread;
    job_t *job = malloc(sizeof *job);
    EXPECT(job);
    *job = (job_t){fn, number};
    EXPECT_OK(pthread_create(&thread, NULL, run_job, job));
    return thread;
}

void thread_join(pthread_t thread)
{
    EXPECT_OK(pthread_join(thread, NULL));
}

void await_parked(actor_t task)
{
    co_info_t info;
    let_others_run();
    EXPECT_OK(co_task_info(task, &info));
    EXPECT_EQ(info.state, CO_BLOCKED);
}
