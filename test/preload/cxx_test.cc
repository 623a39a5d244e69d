// The C++ runtime's per-thread state, and its unwinding through blocked calls.
#include "test/preload/support.h"

#include <atomic>
#include <future>
#include <stdexcept>
#include <string>

namespace
{

enum { THREADS = 6 };
std::atomic<int> built, destroyed;

// Blocks in both its constructor and its destructor.
struct slow {
    slow()
    {
        sleep_ms(2);
        built++;
    }
    ~slow()
    {
        int in_flight = std::uncaught_exceptions();
        sleep_ms(2);
        EXPECT(std::uncaught_exceptions() == in_flight);
        destroyed++;
    }
};

THREAD(throw_and_rethrow)
{
    try {
        try {
            slow local;
            throw static_cast<int>(reinterpret_cast<long>(arg));
        } catch (...) {
            sleep_ms(2);
            throw;
        }
    } catch (int index) {
        EXPECT(index == reinterpret_cast<long>(arg));
    }
    return nullptr;
}

THREAD(use_statics)
{
    static slow for_all;
    thread_local slow for_each;
    return nullptr;
}

THREAD(read_with_a_local)
{
    slow local;
    char byte;
    return reinterpret_cast<void *>(read(*static_cast<int *>(arg), &byte, 1));
}

} // namespace

TEST(each_thread_handles_its_own_exception)
{
    run_threads(THREADS, throw_and_rethrow);
    EXPECT(destroyed == THREADS);
}

TEST(statics_are_built_once_and_thread_locals_once_each)
{
    run_threads(THREADS, use_statics);
    EXPECT(built == THREADS + 1 && destroyed == THREADS);
}

TEST(cancelling_a_blocked_call_runs_destructors)
{
    int ends[2];
    EXPECT(pipe(ends) == 0);
    pthread_t thread = start(read_with_a_local, ends);
    AWAIT(built);
    sleep_ms(SETTLE_MS);
    pthread_cancel(thread);
    EXPECT(finish(thread) == PTHREAD_CANCELED && destroyed == 1);
}

TEST(a_future_times_out_and_then_carries_an_exception)
{
    std::promise<std::string> message;
    auto result = std::async(std::launch::async, [text = message.get_future()]() mutable {
        throw std::runtime_error(text.get());
    });
    EXPECT(result.wait_for(std::chrono::milliseconds(5)) == std::future_status::timeout);
    message.set_value("late");
    std::string caught;
    try {
        result.get();
    } catch (const std::runtime_error &error) {
        caught = error.what();
    }
    EXPECT(caught == "late");
}
