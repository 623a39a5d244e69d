// Boost.Context and Boost.Fiber, doing what the cases of the same names in ours/ do.
#include "bench/harness.h"

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <boost/fiber/all.hpp>
#include <vector>

using boost::context::fiber;

namespace
{

// Pooled stacks are Boost's fastest, and have no guard page. The pool is never destroyed,
// because fibers that use it live until the process ends.
boost::context::pooled_fixedsize_stack &stacks()
{
    static auto *pool = new boost::context::pooled_fixedsize_stack(128 * 1024, 32, 1024);
    return *pool;
}

long work_done;
std::vector<fiber> fibers;

fiber yield_forever(fiber &&resumer)
{
    for (;; work_done++)
        resumer = std::move(resumer).resume();
}

void resume_step(long rounds)
{
    fiber *first = fibers.data(), *end = first + fibers.size();
    work_done = 0;
    for (long i = 0; i < rounds; i++)
        for (fiber *each = first; each < end; each++)
            *each = std::move(*each).resume();
    REQUIRE(work_done == rounds * (end - first));
}

void create_step(long rounds)
{
    auto &pool = stacks();
    work_done = 0;
    for (long i = 0; i < rounds; i++)
        fiber(std::allocator_arg, pool, [](fiber &&resumer) {
            work_done++;
            return std::move(resumer);
        }).resume();
    REQUIRE(work_done == rounds);
}

void yield_step(long rounds)
{
    auto yield_often = [rounds] {
        for (long i = 0; i < rounds; i++, work_done++)
            boost::this_fiber::yield();
    };
    work_done = 0;
    boost::fibers::fiber first(yield_often), second(yield_often);
    first.join();
    second.join();
    REQUIRE(work_done == 2 * rounds);
}

void channel_step(long rounds)
{
    boost::fibers::unbuffered_channel<long> requests, replies;
    boost::fibers::fiber adder([&] {
        for (long value : requests)
            replies.push(value + 1);
    });
    long value = 0;
    for (long i = 0; i < rounds; i++) {
        requests.push(value);
        replies.pop(value);
    }
    requests.close();
    adder.join();
    REQUIRE(value == rounds);
}

} // namespace

BENCH_CASE(resume, "COROUTINES")
{
    for (long i = 0; i < size[0]; i++)
        fibers.push_back(fiber(std::allocator_arg, stacks(), yield_forever).resume());
    bench_time(resume_step, size[0]);
}

BENCH_CASE(create, "")
{
    bench_time(create_step, 1);
}

BENCH_CASE(yield, "")
{
    bench_time(yield_step, 2);
}

BENCH_CASE(channel, "")
{
    bench_time(channel_step, 1);
}
