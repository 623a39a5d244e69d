#include "base/guard.h"

#include "base/annotate.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/spinlock.h"
#include "base/sys.h"

#include <sys/mman.h>
#include <time.h>

enum {
    GUARD_INSTALL = 102, /* MADV_GUARD_INSTALL and MADV_GUARD_REMOVE, Linux 6.13 */
    GUARD_REMOVE = 103,
    USUAL_MAP_COUNT = 65530,
    /* A guard costs two mappings, so lasting guards take half of all and loans an eighth. The child
     * of a fork can take another eighth: Linux never joins the mappings that it has inherited. */
    MAPPINGS_PER_LASTING = 4,
    MAPPINGS_PER_LOAN = 16,
    MOST_LOANS = 1 << 16,
    /* A process with fewer guards than this does not look its limit up. */
    FEW_GUARDS = 256,
};

struct guard {
    /* This is NULL while the guard is not in place. memory_lock guards changes. */
    struct loan *loan;
    char *low;
    size_t size;
    int protection;
};

/* A loan is the right to have one guard in place. A loan is never freed, so a holder may outlive a
 * guard. */
struct loan {
    struct guard *guard; /* This is NULL if the loan is vacant. memory_lock guards it. */
    unsigned holders;
    bool reused; /* It has been held again since the hand last passed. */
};

/* memory_lock guards this. The hand goes round the loans, and takes back one that has not been
 * reused. */
static struct {
    struct loan *all;
    size_t count, hand;
} loans;

/* Every settled guard has this loan, which the hand never passes. */
static struct loan for_good;
static long lasting_guards;

bool guard_mark(void *low, size_t size)
{
    enum { UNTESTED, REAL, FAKE };
    static int advice;
    if (load_relaxed(&advice) == FAKE || annotate_under_valgrind() ||
        sys(madvise, low, size, GUARD_INSTALL))
        return false;
    /* qemu-user accepts advice that it does not know. The threads library leaves this call's
     * pointer to the kernel, so no fault stops a debugger. */
    if (load_relaxed(&advice) == UNTESTED) {
        long probe = sys(clock_gettime, CLOCK_MONOTONIC, low);
        if (probe == 0 || probe == -EFAULT)
            store_relaxed(&advice, probe ? REAL : FAKE);
    }
    return load_relaxed(&advice) == REAL;
}

void guard_unmark(void *low, size_t size)
{
    sys(madvise, low, size, GUARD_REMOVE);
}

static long map_count_limit(void)
{
    static long known;
    long limit = load_relaxed(&known);
    if (!limit) {
        limit = sys_proc_field("/proc/sys/vm/max_map_count", "");
        limit = limit > 0 ? limit : USUAL_MAP_COUNT;
        store_relaxed(&known, limit);
    }
    return limit;
}

void guard_count(long change)
{
    fetch_add(&lasting_guards, change);
}

bool guard_share_is_spent(void)
{
    long count = load_relaxed(&lasting_guards);
    return count >= FEW_GUARDS && count >= map_count_limit() / MAPPINGS_PER_LASTING;
}

/* The caller holds memory_lock. */
static void loan_end(struct loan *loan)
{
    sys(mprotect, loan->guard->low, loan->guard->size, loan->guard->protection);
    loan->guard = NULL;
}

/* Makes a loan vacant unless it is held. The caller holds memory_lock.
 *
 * This stores the guard's `loan` and then loads `holders`, and loan_rejoin does the opposite, so
 * one of them sees the other. */
static bool loan_recall(struct loan *loan)
{
    struct guard *guard = loan->guard;
    if (guard)
        store_ordered(&guard->loan, NULL);
    bool held = load_ordered(&loan->holders);
    if (guard && held)
        store_ordered(&guard->loan, loan);
    else if (guard)
        loan_end(loan);
    return !held;
}

/* Adds a holder to the guard's loan, without the lock. Returns false if the guard has lost it. */
static bool loan_rejoin(struct loan *loan, const struct guard *guard)
{
    fetch_add(&loan->holders, 1);
    if (load_ordered(&guard->loan) != loan) {
        fetch_add(&loan->holders, -1);
        return false;
    }
    store_relaxed(&loan->reused, true);
    return true;
}

/* Puts a guard in place, unless it is. The caller holds memory_lock. While the kernel is out of
 * mappings, this takes back one loan after another. */
static bool guard_lend(struct guard *guard)
{
    bool refused = false;
    /* The first round may only clear `reused`. */
    for (size_t step = 0; !guard->loan && step < 2 * loans.count; step++) {
        struct loan *loan = &loans.all[loans.hand];
        loans.hand = loans.hand + 1 < loans.count ? loans.hand + 1 : 0;
        bool spared = step < loans.count && load_relaxed(&loan->reused);
        store_relaxed(&loan->reused, false);
        if (spared || (refused && !loan->guard) || !loan_recall(loan))
            continue;
        refused = sys(mprotect, guard->low, guard->size, PROT_NONE);
        if (!refused) {
            loan->guard = guard;
            store_ordered(&guard->loan, loan);
        }
    }
    return guard->loan;
}

static void guard_lend_or_stop(struct guard *guard)
{
    if (guard_lend(guard))
        return;
    spin_drop(&memory_lock);
    log_fatal("no mapping is left for a stack's guard: raise the sysctl vm.max_map_count");
}

struct guard *guard_new(char *low, size_t size, int protection)
{
    size_t count = min_of(map_count_limit() / MAPPINGS_PER_LOAN, MOST_LOANS);
    struct guard *guard = pool_alloc(sizeof *guard);
    if (!guard)
        return NULL;
    *guard = (struct guard){.low = low, .size = size, .protection = protection};
    spin_take(&memory_lock);
    if (!loans.all && (loans.all = sys_map(count * sizeof *loans.all)))
        loans.count = count;
    /* A failure can be reported now, but not in a switch. */
    bool lent = guard_lend(guard);
    spin_drop(&memory_lock);
    if (lent)
        return guard;
    pool_free(guard, sizeof *guard);
    return NULL;
}

void guard_free(struct guard *guard)
{
    spin_take(&memory_lock);
    if (guard->loan == &for_good)
        guard_count(-1);
    else if (guard->loan)
        loan_end(guard->loan);
    spin_drop(&memory_lock);
    pool_free(guard, sizeof *guard);
}

void guard_settle(struct guard *guard)
{
    spin_take(&memory_lock);
    guard_lend_or_stop(guard);
    if (guard->loan != &for_good) {
        guard->loan->guard = NULL;
        store_ordered(&guard->loan, &for_good);
        guard_count(1);
    }
    spin_drop(&memory_lock);
}

static void loan_leave(struct loan *loan)
{
    if (loan)
        fetch_add(&loan->holders, -1);
}

void guard_hold(struct guard_holder *holder, struct guard *guard)
{
    struct loan *loan = load_acquire(&guard->loan);
    if (loan && loan == holder->latest)
        return;
    if (!loan || loan != holder->previous) {
        loan_leave(holder->previous);
        if (!loan || !loan_rejoin(loan, guard)) {
            spin_take(&memory_lock);
            guard_lend_or_stop(guard);
            loan = guard->loan;
            fetch_add(&loan->holders, 1);
            spin_drop(&memory_lock);
        }
    }
    holder->previous = holder->latest;
    holder->latest = loan;
}

void guard_let_go(struct guard_holder *holder)
{
    loan_leave(holder->latest);
    loan_leave(holder->previous);
    *holder = (struct guard_holder){0};
}
