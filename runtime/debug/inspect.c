/* These calls tell what the calling thread's coroutines and loop are doing. Only that thread
 * changes what they read, so they need no lock, but for the task's own lock to resolve its id. */
#include "base/sys.h"
#include "core/share.h"
#include "core/specific.h"
#include "core/table.h"
#include "core/task.h"
#include "core/thread.h"
#include "core/wait.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static int check_ours(const routine_t *co, const void *out)
{
    if (!co || !out)
        return EINVAL;
    if (load_relaxed(&co->state) == ROUTINE_FREE)
        return ESRCH;
    return load_relaxed(&co->env) == env_peek() ? 0 : EPERM;
}

int co_info(const stCoRoutine_t *co, co_info_t *info)
{
    static const co_state_t states[] = {
        [ROUTINE_SUSPENDED] = CO_SUSPENDED, [ROUTINE_RUNNABLE] = CO_RUNNABLE,
        [ROUTINE_RUNNING] = CO_RUNNING,     [ROUTINE_PARKED] = CO_BLOCKED,
        [ROUTINE_STARVED] = CO_BLOCKED,     [ROUTINE_DONE] = CO_DONE,
    };
    int error = check_ours(co, info);
    if (error)
        return error;
    enum routine_state state = load_relaxed(&co->state);
    *info = (co_info_t){
        .id = task_reveal_id((routine_t *)co),
        .state = states[state],
        .blocked_on = state == ROUTINE_STARVED ? "stack" : NULL,
        .fd = -1,
        .switches = co->switches,
        .stack_size = co->flags & ROUTINE_MAIN
                          ? 0
                          : round_up(stack_class_size(co->size_class), sys_page_size()),
    };
    if (state == ROUTINE_PARKED) {
        info->blocked_on = co->wait->what;
        info->fd = co->wait->fd;
    }
    strcpy(info->name, extra_name(co));
    return 0;
}

int co_task_info(co_task_t task, co_info_t *info)
{
    routine_t *co = task_lock(task);
    if (!co)
        return ESRCH;
    int error = co_info(co, info);
    task_unlock(co);
    return error;
}

int co_foreach(void (*visit)(stCoRoutine_t *co, void *arg), void *arg)
{
    if (visit && env_peek())
        table_for_each(env_peek(), visit, arg);
    return visit ? 0 : EINVAL;
}

struct dump {
    int fd, error;
};

static void dump_line(struct dump *dump, const char *label, const co_info_t *info)
{
    static const char *const words[] = {"suspended", "runnable", "running", "blocked on ", "done"};
    char line[256], fd[32] = "";
    if (info->fd >= 0)
        (void)snprintf(fd, sizeof fd, " (fd %d)", info->fd);
    int length =
        snprintf(line, sizeof line, "%s: %s%s%s, %" PRIu64 " switches\n", label, words[info->state],
                 info->blocked_on ? info->blocked_on : "", fd, info->switches);
    for (long done = 0; done < length && !dump->error;) {
        long written = sys(write, dump->fd, line + done, length - done);
        if (written >= 0)
            done += written;
        else if (written != -EINTR)
            dump->error = (int)-written;
    }
}

static void dump_one(routine_t *co, void *dump)
{
    co_info_t info;
    if (!co_info(co, &info))
        dump_line(dump, routine_label(co).text, &info);
}

static void dump_threads(struct dump *dump)
{
    size_t room = threads_library.describe ? threads_library.describe(NULL, 0) : 0;
    if (!room)
        return;
    /* More threads may start meanwhile. */
    room *= 2;
    co_info_t *infos = sys_map(room * sizeof *infos);
    if (!infos) {
        dump->error = dump->error ? dump->error : ENOMEM;
        return;
    }
    size_t count = threads_library.describe(infos, room);
    for (size_t i = 0; i < min_of(count, room); i++)
        dump_line(dump, label_of("thread", infos[i].id, infos[i].name).text, &infos[i]);
    sys_unmap(infos, room * sizeof *infos);
}

int co_dump(int fd)
{
    struct dump dump = {fd, 0};
    co_foreach(dump_one, &dump);
    dump_threads(&dump);
    return dump.error;
}

int co_stack_used(const stCoRoutine_t *co, size_t *bytes)
{
    int error = check_ours(co, bytes);
    if (error || co->flags & ROUTINE_MAIN)
        return error ? error : EINVAL;
    bool has_stack = co->started && !(co->flags & ROUTINE_TASK && co->state == ROUTINE_DONE);
    *bytes = has_stack ? stack_used(routine_stack(co)) : 0;
    return 0;
}

int co_eventloop_stats(stCoEpoll_t *loop, co_loop_stats_t *stats)
{
    env_t *env = env_peek();
    if (!loop || !stats)
        return EINVAL;
    if ((env_t *)loop != env)
        return EPERM;
    *stats = (co_loop_stats_t){
        .switches = env->switches,
        .rounds = env->loop.rounds,
        .wakeups = env->loop.wakeups,
        .tasks = env->sched.tasks_ended,
        .blocked = env->sched.parked - (env->main->state == ROUTINE_PARKED),
    };
    for (routine_t *co = env->sched.runnable.first; co; co = co->next)
        stats->runnable += co != env->main;
    return 0;
}
