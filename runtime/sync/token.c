/* A token is a coroutine's slot and the value of its `token` word while the token is live. The
 * word's low bits are its phase; the rest count up, also from one user of the slot to the next. The
 * word is atomic, and no lock guards it. */
#include "core/table.h"
#include "core/wait.h"
#include "sync/address.h"

enum { SPENT, LIVE, WOKEN, PHASES = 4 };

co_token_t co_token(void)
{
    env_t *env = env_get();
    if (!env)
        return 0;
    routine_t *co = env->current;
    uint32_t word = (load_relaxed(&co->token) / PHASES + 1) * PHASES + LIVE;
    store_ordered(&co->token, word);
    return (uint64_t)word << 32 | table_slot(co);
}

int co_suspend(co_token_t token, co_time_t timeout)
{
    routine_t *co = routine_peek();
    uint32_t live = token >> 32;
    if (!co || table_slot(co) != (uint32_t)token || live % PHASES != LIVE)
        return ESRCH;
    uint32_t word = load_relaxed(&co->token), woken = live - LIVE + WOKEN;
    if (word != live && word != woken)
        return ESRCH;
    int64_t deadline = deadline_after(timeout);
    int error = 0;
    /* The waker of an earlier token may be late, and wake this coroutine for nothing. */
    while ((!error || error == EAGAIN) && load_ordered(&co->token) == live)
        error = address_wait(co->env, &co->token, live, ADDRESS_ANY, "token", deadline);
    return exchange(&co->token, live - LIVE + SPENT) == woken ? 0 : error;
}

int co_wake(co_token_t token)
{
    routine_t *co = table_at((uint32_t)token);
    uint32_t live = token >> 32;
    if (!co || live % PHASES != LIVE || !compare_swap(&co->token, &live, live - LIVE + WOKEN))
        return ESRCH;
    address_wake(&co->token, ADDRESS_ANY, 1);
    return 0;
}
