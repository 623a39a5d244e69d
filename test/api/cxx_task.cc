/* co_routine.hpp, and C++ exceptions across switches. */
#include "cxx_support.h"

#include <csignal>
#include <stdexcept>
#include <string>
#include <sys/wait.h>
#include <vector>

static int seven()
{
    return 7;
}

STACK_TEST(join_returns_the_value_of_any_callable)
{
    std::string name = "corun";
    auto copied = [name] { return name + "!"; };
    EXPECT(corun::spawn(copied, STACKS).join() == "corun!" && copied() == "corun!");
    EXPECT_EQ(corun::spawn(seven, STACKS).join(), 7);
    corun::spawn([] { note('v'); }, STACKS).join();
    EXPECT_NOTES("v");
}

namespace
{
struct move_only {
    std::unique_ptr<int> value;

    move_only operator()()
    {
        co_sched_yield();
        return {std::move(value)};
    }
};
} // namespace

TEST(functions_and_results_may_be_move_only)
{
    auto task = corun::spawn(move_only{std::unique_ptr<int>(new int(7))});
    EXPECT_EQ(*task.join().value, 7);
}

TEST(captures_end_with_the_task_and_results_with_the_handle)
{
    auto capture = std::make_shared<int>(), result = std::make_shared<int>();
    auto task = corun::spawn([capture, &result] { return result; });
    EXPECT_EQ(capture.use_count(), 2);
    run_loop();
    EXPECT(capture.use_count() == 1 && result.use_count() == 2);
    task.detach();
    EXPECT_EQ(result.use_count(), 1);
}

static void throw_boom()
{
    co_sched_yield();
    throw std::runtime_error("boom");
}

STACK_TEST(join_rethrows_once)
{
    auto task = corun::spawn(throw_boom, STACKS);
    EXPECT_EQ(thrown_by([&] { task.join(); }), 'b');
    EXPECT(!task.joinable() && !task.id());
    EXPECT_EQ(thrown_by([&] { task.join(); }), EINVAL);
}

TEST(a_handle_moves_and_outlives_a_timeout)
{
    corun::task<int> task;
    EXPECT(!task.joinable());
    task = corun::spawn([] { return co_sleep(HOUR); });
    corun::task<int> moved(std::move(task));
    EXPECT_EQ(thrown_by([&] { moved.join(CO_MSEC(1)); }), ETIMEDOUT);
    EXPECT_OK(moved.cancel());
    EXPECT_EQ(moved.join(), ECANCELED);
}

TEST(a_task_that_cannot_run_throws_and_frees_its_function)
{
    static corun::task<void> orphan;
    static auto capture = std::make_shared<int>();
    static auto spawn_holder = [](const stCoRoutineAttr_t *attr) {
        auto held = capture;
        orphan = corun::spawn([held] { note('!'); }, attr);
    };
    stCoRoutineAttr_t attr;
    attr.stack_size = -1;
    EXPECT_EQ(thrown_by([&] { spawn_holder(&attr); }), EINVAL);
    on_thread([](void *) -> void * { return spawn_holder(nullptr), nullptr; }, nullptr);
    EXPECT_EQ(thrown_by([] { orphan.join(); }), EOWNERDEAD);
    if (is_native()) {
        attr.stack_size = 512 * MIB;
        limit_growth(256 * MIB);
        spawn_holder(&attr);
        EXPECT_EQ(thrown_by([] { orphan.join(); }), ENOMEM);
    }
    EXPECT(!orphan.joinable() && capture.use_count() == 1);
    EXPECT_NOTES("");
}

static void count_exception(co_event_t event, stCoRoutine_t *, void *detail, void *count)
{
    if (event != CO_EVENT_EXCEPTION)
        return;
    auto exception = *static_cast<std::exception_ptr *>(detail);
    EXPECT_EQ(thrown_by([&] { std::rethrow_exception(exception); }), 'b');
    ++*static_cast<std::atomic<int> *>(count);
}

/* The handle is dropped, detached or overwritten, before the throw or after it. */
static void abandon_a_thrower(int way)
{
    {
        auto task = corun::spawn(throw_boom);
        if (way % 2)
            run_loop();
        if (way / 2 == 1)
            task.detach();
        if (way / 2 == 2)
            task = corun::task<void>();
    }
    run_loop();
}

static std::atomic<int> reported;

TEST_LOOP(an_unjoined_exception_goes_to_the_listener, 6)
{
    EXPECT_OK(co_set_listener(count_exception, &reported));
    abandon_a_thrower(_i);
    EXPECT_EQ(reported.load(), 1);
}

TEST_LOOP(an_unjoined_exception_terminates_without_a_listener, 2)
{
    capture_stderr();
    int status = status_of_child(abandon_a_thrower, _i);
    EXPECT(strstr(captured_stderr(), "boom"));
    EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

STACK_TEST(an_exception_cancels_and_joins_the_tasks_that_it_drops)
{
    auto parent = corun::spawn(
        [_i] {
            std::vector<corun::task<void>> children;
            children.reserve(3);
            for (int i = 0; i < 3; i++)
                children.push_back(corun::spawn(
                    [] {
                        EXPECT_EQ(co_sleep(HOUR), ECANCELED);
                        corun::shield_guard shield;
                        corun::sleep_for(milliseconds(1));
                        note('c');
                    },
                    STACKS));
            children[0].join();
        },
        STACKS);
    settle();
    EXPECT_OK(parent.cancel());
    EXPECT_EQ(thrown_by([&] { parent.join(); }), ECANCELED);
    EXPECT_NOTES("ccc");
}

TEST_LOOP(a_second_exception_goes_only_to_the_listener, 2)
{
    if (_i)
        EXPECT_OK(co_set_listener(count_exception, &reported));
    auto fan_out = [] {
        auto failing = corun::spawn(throw_boom);
        auto sleeping = corun::spawn([] { corun::sleep_for(hours(1)); });
        throw std::runtime_error("first");
    };
    EXPECT_EQ(thrown_by(fan_out), 'f');
    EXPECT_EQ(reported.load(), _i);
}

TEST(cancel_and_join_throws_nothing)
{
    auto task = corun::spawn([] {
        note('s');
        corun::sleep_for(hours(1));
    });
    task.cancel_and_join();
    EXPECT_NOTES("s");
    EXPECT(!task.joinable());
    task.cancel_and_join();
}

TEST(a_detached_task_may_end_by_its_cancellation)
{
    corun::spawn([] {
        note('s');
        corun::sleep_for(hours(1));
        note('!');
    }).cancel();
    run_loop();
    EXPECT_NOTES("s");
}

TEST(a_task_spawned_during_unwinding_is_detached_as_usual)
{
    struct spawner {
        ~spawner()
        {
            EXPECT_OK(thrown_by([] { corun::spawn([] { note(co_cancelled() ? '!' : 't'); }); }));
            note('d');
        }
    };
    auto unwind = [] {
        spawner last;
        throw_boom();
    };
    EXPECT_EQ(thrown_by(unwind), 'b');
    run_loop();
    EXPECT_NOTES("dt");
}

static void listen_for_exceptions(int, void *)
{
    EXPECT_OK(co_set_listener(count_exception, &reported));
}

TEST(no_exception_is_lost_in_a_race_with_detach)
{
    co_workers_t *workers;
    listen_for_exceptions(-1, nullptr);
    EXPECT_OK(co_workers_create_with(&workers, 4, listen_for_exceptions, nullptr));
    EXPECT_LE(0, corun::spawn(workers, co_worker_self).join());
    std::vector<corun::task<void>> tasks(20);
    int count = scaled(4000);
    for (int i = 0; i < count; i++)
        tasks[i % tasks.size()] = corun::spawn(workers, throw_boom);
    tasks.clear();
    EXPECT_OK(co_workers_destroy(workers));
    EXPECT_EQ(reported.load(), count);
}

namespace
{
struct pause_while_unwinding {
    ~pause_while_unwinding()
    {
        co_sched_yield();
        EXPECT_EQ(abi::__cxa_current_exception_type(), nullptr);
    }
};
} // namespace

/* The count that std::uncaught_exceptions gives from C++17 on. */
static unsigned uncaught_exceptions()
{
    struct globals {
        void *caught;
        unsigned uncaught;
    };
    return reinterpret_cast<globals *>(abi::__cxa_get_globals())->uncaught;
}

static void *handle_across_switches(void *letter)
{
    EXPECT(!std::current_exception() && !uncaught_exceptions());
    return AS_POINTER(thrown_by([letter] {
        try {
            pause_while_unwinding pause;
            throw std::runtime_error(std::string(1, (char)AS_NUMBER(letter)));
        } catch (...) {
            EXPECT_EQ(uncaught_exceptions(), 0);
            EXPECT_OK(co_sleep(CO_USEC(100)));
            throw;
        }
    }));
}

STACK_TEST(exception_state_is_per_coroutine)
{
    co_task_t first = spawn(STACKS, handle_across_switches, AS_POINTER('a'));
    co_task_t second = spawn(STACKS, handle_across_switches, AS_POINTER('b'));
    EXPECT_EQ(handle_across_switches(AS_POINTER('m')), 'm');
    EXPECT(join(first) == 'a' && join(second) == 'b');
    EXPECT(!std::current_exception());
}

/* Sanitizers bring an operator new of their own. */
#if !SANITIZED
static thread_local int allocations;

__attribute__((noinline)) void *operator new(size_t size)
{
    allocations++;
    void *memory = malloc(size);
    EXPECT(memory);
    return memory;
}

__attribute__((noinline)) void operator delete(void *memory) noexcept
{
    free(memory);
}

__attribute__((noinline)) void operator delete(void *memory, size_t) noexcept
{
    free(memory);
}

NATIVE_TEST(a_spawn_allocates_at_most_once)
{
    char big[500] = "x";
    int before = allocations;
    EXPECT_EQ(corun::spawn([big] { return big[0]; }).join(), 'x');
    EXPECT_LE(allocations - before, 1);
}
#endif
