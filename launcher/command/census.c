/* The process changes while it is read. So every count and chain has a bound, and a record that
 * does not hold together is left out. */
#include "launcher/command/census.h"

#include "launcher/thread/call_names.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_DELAY (100 * MILLISECOND)
#define DELAY_STEP (50 * MICROSECOND)
enum {
    MOST_RECORD = 4096,
    MOST_CHUNKS = 1 << 16,
    MOST_BUCKETS = 1 << 23,
    MOST_CHAIN = 256,
    MOST_LOOPS = 1024,
    MOST_TRIES = 8,
};

static struct target target;
static struct census census;
/* This describes the copy of the runtime that is being read. */
static const struct descriptor *copy;
/* This is a tree of struct loop_report by env. */
static void *loops_by_env;

static int64_t now(void)
{
    return clock_read_with(clock_gettime, CLOCK_MONOTONIC);
}

static void sort(struct array *array, size_t size, comparison_fn_t compare)
{
    if (array->count)
        qsort(array->items, array->count, size, compare);
}

/* Both struct activity and struct loop_report begin with their key. */
static int by_key(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static int by_kernel_id(const void *a, const void *b)
{
    return ((const struct kernel_thread *)a)->id - ((const struct kernel_thread *)b)->id;
}

static const struct kernel_thread *kernel_thread_find(uint64_t id)
{
    struct kernel_thread key = {.id = (int)(id & INT32_MAX)};
    return bsearch(&key, target.kernel_threads.items, target.kernel_threads.count, sizeof key,
                   by_kernel_id);
}

/* == Fields == */

/* Returns a field of a record that has been copied here, and has `size` bytes. */
static uint64_t local(const char *record, size_t size, enum field field)
{
    struct place place = copy->fields[field];
    uint64_t value = 0;
    if (place.size <= sizeof value && (size_t)place.offset + place.size <= size)
        memcpy(&value, record + place.offset, place.size);
    return value;
}

static uint64_t of_routine(const char *routine, enum field field)
{
    return local(routine, copy->routine_size, field);
}

static uint64_t remote(uintptr_t record, enum field field)
{
    return target_number(record + copy->fields[field].offset, copy->fields[field].size);
}

static uintptr_t word_at(const void *address)
{
    return target_number((uintptr_t)address, sizeof(uintptr_t));
}

/* == Loops == */

static struct loop_report *loop_find(uintptr_t env)
{
    struct loop_report **found = tfind(&env, &loops_by_env, by_key);
    return found ? *found : NULL;
}

static struct loop_report *loop_add(uintptr_t env)
{
    struct loop_report *loop = array_add(&(struct array){0}, sizeof *loop);
    *loop = (struct loop_report){
        .env = env,
        .switches_at = env + copy->fields[ENV_SWITCHES].offset,
        .number = UNKNOWN,
        .thread = UNKNOWN,
        .kernel_thread = UNKNOWN,
        .first_round_at = (int64_t)remote(env, ENV_FIRST_ROUND_AT),
    };
    tsearch(loop, &loops_by_env, by_key);
    *(void **)array_add(&census.loops, sizeof(void *)) = loop;
    return loop;
}

/* Times how long each loop takes to make as many switches as its run queue is long. */
static void delays_measure(void)
{
    struct loop_report **loops = census.loops.items;
    for (size_t i = 0; i < census.loops.count; i++) {
        loops[i]->switches = (int64_t)(target_number(loops[i]->switches_at, 8) & INT64_MAX);
        loops[i]->delay = loops[i]->runnable ? UNKNOWN : 0;
    }
    int64_t began = now();
    for (bool waiting = true; waiting;) {
        waiting = false;
        int64_t passed = now() - began;
        for (size_t i = 0; i < census.loops.count; i++) {
            struct loop_report *loop = loops[i];
            if (loop->delay != UNKNOWN)
                continue;
            uint64_t made = target_number(loop->switches_at, 8) - loop->switches;
            if (made >= (uint64_t)loop->runnable || passed >= LONGEST_DELAY)
                loop->delay = passed;
            else
                waiting = true;
        }
        nanosleep(&(struct timespec){0, DELAY_STEP}, NULL);
    }
}

/* == Threads and tasks == */

static struct activity *activity_add(struct array *array, uint64_t id)
{
    struct activity *activity = array_add(array, sizeof *activity);
    activity->id = id;
    activity->fd = activity->waited = activity->cpu_time = activity->switches = UNKNOWN;
    activity->thread = activity->loop = activity->kernel_thread = UNKNOWN;
    return activity;
}

static bool is_live(const char *routine)
{
    uint64_t state = of_routine(routine, CO_STATE);
    return state != ROUTINE_FREE && state <= ROUTINE_DONE;
}

static void state_describe(struct activity *activity, const char *routine, struct loop_report *loop)
{
    static const char *const words[] = {
        [ROUTINE_SUSPENDED] = "suspended", [ROUTINE_RUNNABLE] = "runnable",
        [ROUTINE_RUNNING] = "running",     [ROUTINE_PARKED] = "blocked",
        [ROUTINE_STARVED] = "blocked",     [ROUTINE_DONE] = "done",
    };
    uint64_t state = of_routine(routine, CO_STATE);
    activity->state = words[state];
    if (state == ROUTINE_RUNNABLE && loop)
        loop->runnable++;
    if (state == ROUTINE_STARVED)
        strcpy(activity->waits_for, "stack");
    if (state != ROUTINE_PARKED)
        return;
    uintptr_t wait = of_routine(routine, CO_WAIT);
    target_text(remote(wait, WAIT_WHAT), activity->waits_for, sizeof activity->waits_for);
    activity->fd = (int)remote(wait, WAIT_FD);
    /* A wait that began before the loop's first round has no time of its own. */
    int64_t since = (int64_t)remote(wait, WAIT_PARKED_AT);
    since = since || !loop ? since : loop->first_round_at;
    activity->waited = since > 0 ? now() - since : UNKNOWN;
}

/* The runtime takes a thread that sleeps in the kernel for a running one. */
static void kernel_state_describe(struct activity *thread, const struct kernel_thread *kernel)
{
    bool is_stopped = kernel->state == 'T' || kernel->state == 't';
    thread->state = kernel->state == 'R' ? "running" : is_stopped ? "stopped" : "blocked";
    long call = kernel->state == 'R' || is_stopped ? -1 : target_system_call(kernel);
#ifdef __x86_64__
    if (call >= 0)
        (void)snprintf(thread->waits_for, sizeof thread->waits_for, "%s", call_name(call));
#else
    if (call >= 0)
        (void)snprintf(thread->waits_for, sizeof thread->waits_for, "system call %ld", call);
#endif
}

static void kernel_threads_add(void)
{
    const struct kernel_thread *kernel = target.kernel_threads.items;
    for (size_t i = 0; i < target.kernel_threads.count; i++, kernel++) {
        struct activity *thread = activity_add(&census.threads, kernel->id);
        memcpy(thread->name, kernel->name, sizeof kernel->name);
        thread->cpu_time = kernel->cpu_time;
        thread->kernel_thread = kernel->outer_id;
        kernel_state_describe(thread, kernel);
    }
}

/* Returns the next thread of its bucket. */
static uintptr_t thread_add(uintptr_t address)
{
    char record[MOST_RECORD], routine[MOST_RECORD];
    size_t size = copy->thread_size;
    target_read(address, record, size);
    target_read(local(record, size, THREAD_CO), routine, copy->routine_size);
    if (!is_live(routine) || of_routine(routine, CO_ARG) != address)
        return local(record, size, THREAD_NEXT);

    struct activity *thread = activity_add(&census.threads, local(record, size, THREAD_ID));
    struct loop_report *loop = loop_find(of_routine(routine, CO_ENV));
    target_text(address + copy->fields[THREAD_NAME].offset, thread->name, 16);
    state_describe(thread, routine, loop);
    thread->switches = (int64_t)of_routine(routine, CO_SWITCHES);
    uint64_t cpu_time = local(record, size, THREAD_CPU_TIME);

    uintptr_t own = local(record, size, THREAD_OWN), carrier = local(record, size, THREAD_CARRIER);
    const struct kernel_thread *kernel =
        own || carrier ? kernel_thread_find(remote(carrier ? carrier : own, CARRIER_ID)) : NULL;
    if (kernel && carrier) {
        uint64_t charged = remote(carrier, CARRIER_CHARGED);
        cpu_time += max_of((uint64_t)kernel->cpu_time, charged) - charged;
        if (of_routine(routine, CO_STATE) == ROUTINE_RUNNING)
            kernel_state_describe(thread, kernel);
    }
    thread->cpu_time = (int64_t)cpu_time;
    /* A thread whose loop has been taken over keeps that env until its next call. */
    bool is_left_behind = loop && kernel && kernel->outer_id != loop->kernel_thread;
    if (loop && !own && !is_left_behind) {
        thread->loop = loop->number;
    } else {
        thread->kernel_thread = kernel ? kernel->outer_id : UNKNOWN;
        thread->reason = local(record, size, THREAD_APART) && own ? "rights or priority"
                         : own                                    ? "owns a kernel object"
                         : carrier && thread->waits_for[0]        ? "blocks in the kernel"
                                                                  : "computes";
    }
    return local(record, size, THREAD_NEXT);
}

static void threads_add(void)
{
    uint64_t loop_count = target_number((uintptr_t)copy->loop_count, sizeof(int));
    for (size_t i = 0; i < min_of(loop_count, MOST_LOOPS); i++) {
        uintptr_t record = (uintptr_t)copy->loops + i * copy->loop_size;
        const struct kernel_thread *kernel =
            kernel_thread_find(remote(remote(record, LOOP_CARRIER), CARRIER_ID));
        struct loop_report *loop = loop_add(remote(record, LOOP_ENV));
        loop->number = (int64_t)i;
        loop->kernel_thread = kernel ? kernel->outer_id : UNKNOWN;
    }
    /* The table of ids moves when it grows. */
    uintptr_t table = 0;
    for (int tries = 0; tries < MOST_TRIES && table != word_at(copy->buckets); tries++) {
        table = word_at(copy->buckets);
        size_t count = word_at(copy->bucket_count);
        census.threads.count = 0;
        for (size_t i = 0; i < census.loops.count; i++)
            ((struct loop_report **)census.loops.items)[i]->runnable = 0;
        uintptr_t buckets[64];
        for (size_t i = 0; i < min_of(count, MOST_BUCKETS); i++) {
            if (i % count_of(buckets) == 0 &&
                !target_read(table + i * sizeof *buckets, buckets, sizeof buckets))
                break;
            uintptr_t at = buckets[i % count_of(buckets)];
            for (int length = 0; at && length < MOST_CHAIN; length++)
                at = thread_add(at);
        }
    }
}

/* A thread that moved while it was read may have been met twice. */
static void threads_sort(void)
{
    struct activity *threads = census.threads.items;
    sort(&census.threads, sizeof *threads, by_key);
    size_t kept = 0;
    for (size_t i = 0; i < census.threads.count; i++)
        if (!kept || threads[i].id != threads[kept - 1].id)
            threads[kept++] = threads[i];
    census.threads.count = kept;
}

/* A thread that waits through the API says more than the system call of its loop does. */
static void thread_refine(const char *main_routine)
{
    if (of_routine(main_routine, CO_STATE) != ROUTINE_PARKED || !census.threads.count)
        return;
    uint64_t id = remote(of_routine(main_routine, CO_ENV), ENV_THREAD_ID);
    struct activity *thread =
        bsearch(&id, census.threads.items, census.threads.count, sizeof *thread, by_key);
    if (thread && strcmp(thread->state, "blocked") == 0)
        state_describe(thread, main_routine, NULL);
}

static void routine_add(const char *routine, uint64_t slot)
{
    uint64_t flags = of_routine(routine, CO_FLAGS);
    if (flags & ROUTINE_MAIN) {
        thread_refine(routine);
        return;
    }
    if (flags & ROUTINE_TASK && of_routine(routine, CO_STATE) == ROUTINE_DONE)
        return;
    uintptr_t env = of_routine(routine, CO_ENV);
    struct loop_report *loop = loop_find(env);
    if (!loop) {
        loop = loop_add(env);
        loop->thread = (int)remote(env, ENV_THREAD_ID);
    }
    struct activity *task =
        activity_add(&census.tasks, of_routine(routine, CO_VERSION) << 32 | slot);
    target_text(of_routine(routine, CO_NAME), task->name, sizeof task->name);
    task->thread = loop->thread;
    task->switches = (int64_t)of_routine(routine, CO_SWITCHES);
    state_describe(task, routine, loop);
}

static void tasks_add(void)
{
    static char slots[CHUNK_SIZE];
    struct table_roots roots;
    target_read((uintptr_t)copy->table, &roots, sizeof roots);
    uint64_t count = target_number((uintptr_t)roots.count, sizeof *roots.count);
    for (size_t number = 0; number < min_of(count, MOST_CHUNKS); number++) {
        uintptr_t chunk = target_number((uintptr_t)roots.chunks + number * sizeof chunk, 8);
        size_t used = remote(chunk, CHUNK_USED), size = copy->routine_size;
        if (used > sizeof slots / size || !target_read(chunk, slots, used * size))
            continue;
        for (size_t i = 1; i < used; i++)
            if (is_live(slots + i * size))
                routine_add(slots + i * size, number << copy->slot_bits % 32 | i);
    }
}

static bool is_sound(const struct descriptor *descriptor)
{
    return descriptor->routine_size && descriptor->routine_size <= MOST_RECORD &&
           descriptor->thread_size <= MOST_RECORD;
}

struct census census_take(int pid)
{
    target = target_open(pid);
    sort(&target.kernel_threads, sizeof(struct kernel_thread), by_kernel_id);
    census.kernel_threads = target.kernel_threads.count;
    census.threading = THREADS_OF_KERNEL;
    const struct descriptor *first = target.descriptors.items;
    const struct descriptor *end = first + target.descriptors.count;
    for (copy = first; copy < end; copy++) {
        if (!is_sound(copy) || !copy->host || census.threading == THREADS_ARE_COROUTINES)
            continue;
        if (word_at(copy->host)) {
            census.threading = THREADS_ARE_COROUTINES;
            threads_add();
        } else if (census.kernel_threads == 1) {
            census.threading = THREADS_DORMANT;
        }
    }
    if (census.threading != THREADS_ARE_COROUTINES)
        kernel_threads_add();
    threads_sort();
    for (copy = first; copy < end; copy++)
        if (is_sound(copy) && !copy->host)
            tasks_add();
    delays_measure();
    return census;
}
