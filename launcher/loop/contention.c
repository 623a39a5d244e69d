#include "launcher/loop/contention.h"

#include "base/clock.h"
#include "base/linux.h"
#include "launcher/loop/drive.h"
#include "launcher/thread/futex.h"
#include "launcher/thread/join.h"
#include "launcher/thread/probe.h"
#include "sync/address.h"

#define STARVING_AFTER MILLISECOND
enum { STARVED_BITS = 8 };

/* A thread that unlocks goes on running, and may lock again before the one that it woke gets its
 * turn. This holds words for which a thread has been coming back for a while. Whoever next wakes
 * one lets the woken run first, while the lock is free. It is only a hint, so it has no lock. */
static const uint32_t *starved[1 << STARVED_BITS];

static const uint32_t **starved_slot(const uint32_t *word)
{
    return &starved[address_hash(word) >> (64 - STARVED_BITS)];
}

static void wait_note(struct thread *self, const uint32_t *word, int64_t now)
{
    if (self->awaited_word == word && now - self->awaited_since < STARVING_AFTER)
        return;
    if (self->awaited_word == word)
        store_relaxed(starved_slot(word), word);
    self->awaited_word = word;
    self->awaited_since = now;
}

/* A thread that has a carrier to itself waits there. A solo one does so only briefly, and then on
 * its loop. */
static NOINLINE long wait_alone(struct sys_call *call)
{
    struct thread *self = thread_self;
    int operation = (int)call->arg[1], command = operation & FUTEX_CMD_MASK;
    const struct timespec *timeout = (const struct timespec *)call->arg[3];
    bool in_kernel = !(operation & FUTEX_PRIVATE_FLAG) && !is_join_word((uint32_t *)call->arg[0]) &&
                     (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
    bool relative = command == FUTEX_WAIT && timeout && probe_read(timeout, sizeof *timeout) &&
                    timespec_valid(timeout);
    int64_t deadline = relative ? deadline_after(timespec_to_ns(timeout)) : NEVER;
    if (!in_kernel)
        thread_before_brief_wait();
    bool hooks = self->co->hooks;
    self->co->hooks = !in_kernel;
    self->waits_briefly = true;
    long result = futex_perform(call, self->id);
    self->waits_briefly = false;
    self->co->hooks = hooks;
    if (result != -WAIT_ON_A_LOOP)
        return result;
    thread_rejoin();
    struct timespec left = timespec_from_ns(deadline_left(deadline));
    struct sys_call rest = *call;
    if (relative)
        rest.arg[3] = (long)&left;
    return futex_perform(&rest, self->id);
}

long futex_call(struct sys_call *call)
{
    struct thread *self = thread_self;
    const uint32_t *word = (const uint32_t *)call->arg[0];
    int command = (int)call->arg[1] & FUTEX_CMD_MASK;
    if (unlikely(self->id_lent) && futex_command_names_owner(command))
        return host_make(call);
    if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
        command == FUTEX_LOCK_PI2) {
        if (unlikely(!carrier_self->loop))
            return wait_alone(call);
        wait_note(self, word, carrier_self->env->sched.round_began);
        return futex_perform(call, self->id);
    }
    long woken = futex_perform(call, self->id);
    if (unlikely(load_relaxed(starved_slot(word)) == word) && woken > 0) {
        store_relaxed(starved_slot(word), NULL);
        co_sched_yield();
    }
    return woken;
}

/* The thread that the caller waits for may be on this loop, or need this CPU. */
long sched_yield_call(struct sys_call *call)
{
    bool has_others = carrier_self->env->sched.runnable.first;
    if (carrier_self->loop)
        co_sched_yield();
    return has_others ? 0 : HOST_BRIEFLY(sys_make(call));
}
