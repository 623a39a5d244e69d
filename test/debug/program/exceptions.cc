/* Correct too: unwinding leaves red zones behind, which the sanitizer clears by the stack's bounds.
 */
#include "scenario.h"

#include <stdexcept>
#include <string>

FRAME void throw_from(intptr_t depth)
{
    std::string owned(100, 'x');
    co_sched_yield();
    if (depth == 0)
        throw std::runtime_error(owned);
    throw_from(depth - 1);
}

static void *catch_and_wait(void *depth)
{
    try {
        throw_from(reinterpret_cast<intptr_t>(depth));
    } catch (const std::runtime_error &error) {
        churn(depth);
        REQUIRE(strlen(error.what()) == 100);
    }
    return churn(depth);
}

SCENARIO(exceptions)
{
    for (intptr_t depth = 0; depth < 10; depth++)
        spawn(nullptr, catch_and_wait, reinterpret_cast<void *>(depth));
    co_eventloop(co_get_epoll_ct(), nullptr, nullptr);
}

static void *stay_in_handler(void *unused)
{
    try {
        throw std::runtime_error("held by a parked coroutine");
    } catch (...) {
        co_yield_ct();
    }
    return unused;
}

SCENARIO(exit_while_handling_an_exception)
{
    start(stay_in_handler, nullptr);
}
