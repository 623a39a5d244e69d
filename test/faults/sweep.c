#include "sweep.h"

#include "core/table.h"
#include "inject.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/select.h>
#include <sys/wait.h>

enum { RUN_OF_FAULTS = 4, PAST_THE_END = 77, HANG_SECONDS = 15 };

stCoRoutineAttr_t flow_stacks;

static struct {
    void (*flow)(void);
    enum fault_kind kind;
    int count;
    bool shared;
} plan;

bool passed_at(const char *file, int line, int error)
{
    static const int fitting[] = {ENOMEM, EAGAIN, EMFILE,     ENOBUFS,      EIO,
                                  ENOLCK, EPIPE,  ECONNRESET, ECONNREFUSED, ECANCELED};
    bool fits = false;
    for (int i = 0; i < COUNT_OF(fitting); i++)
        fits |= error == fitting[i];
    if (error && !(fits && faults_injected()))
        fail_with(file, line, "error == 0", error, 0);
    return !error;
}

co_task_t try_spawn(pfn_co_routine_t fn, void *arg)
{
    co_task_t task;
    return PASSED(co_spawn(&task, &flow_stacks, fn, arg)) ? task : 0;
}

void finish(co_task_t task)
{
    /* On a shared stack, the wait itself takes memory. */
    while (task && !PASSED(co_join(task, NULL)) && co_task_self())
        co_sched_yield();
}

void stop(co_task_t task)
{
    while (task && !PASSED(co_cancel(task)))
        continue;
    finish(task);
}

static void *run_flow(void *unused)
{
    flow_stacks.share_stack = plan.shared ? co_alloc_sharestack(1, 0) : NULL;
    if (plan.shared && !MADE(flow_stacks.share_stack))
        return unused;
    if (PASSED(co_get_epoll_ct() ? 0 : ENOMEM))
        plan.flow();
    return unused;
}

static void count_coroutine(routine_t *co, void *count)
{
    (void)co;
    ++*(int *)count;
}

static void run_and_check_nothing_is_left(void)
{
    int descriptors = open_descriptors(), coroutines = 0;
    on_thread(run_flow, NULL);
    if (flow_stacks.share_stack)
        EXPECT_OK(co_free_sharestack(flow_stacks.share_stack));
    table_for_each(NULL, count_coroutine, &coroutines);
    EXPECT_EQ(coroutines, 0);
    EXPECT_EQ(open_descriptors(), descriptors);
    EXPECT_EQ(bytes_held(), 0);
}

static void try_fault(int position)
{
    signal(SIGALRM, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    alarm(HANG_SECONDS);
    inject_faults(plan.kind, position, plan.count);
    run_and_check_nothing_is_left();
    if (!faults_injected())
        _exit(PAST_THE_END);
    inject_nothing();
    run_and_check_nothing_is_left();
}

/* A switch cannot fail, so it aborts when the frames that it must save have nowhere to go, or
 * when there is no memory for its notes to a sanitizer. */
static bool is_known_limit(int status, const char *output)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT &&
           ((plan.shared && strstr(output, "bytes of a shared stack")) ||
            (SANITIZED && strstr(output, "what the sanitizer must know")));
}

void sweep(void (*flow)(void), int variant)
{
    plan.flow = flow;
    plan.kind = variant & 1 ? FAULT_SYSTEM_CALL : FAULT_ALLOCATION;
    plan.count = variant & 2 ? RUN_OF_FAULTS : 1;
    plan.shared = variant & 4;
    /* Registering for membarrier and growing the table of descriptors are slow once there are
     * threads. Children inherit both. */
    lock_holder_new();
    fcntl(STDERR_FILENO, F_DUPFD, FD_SETSIZE - 1);
    for (int position = 0;; position++) {
        capture_stderr();
        int status = status_of_child(try_fault, position);
        const char *output = captured_stderr();
        if (status == W_EXITCODE(PAST_THE_END, 0)) {
            EXPECT_LE(3, position);
            return;
        }
        if (status && !is_known_limit(status, output)) {
            fprintf(stderr, "%sfault %d gave wait status %#x\n", output, position, status);
            /* Check reports the child's own message, if it left one. */
            _exit(EXIT_FAILURE);
        }
    }
}
