/* Code that uses libco's inner headers and its closures. */
void co_init_curr_thread_env(); // NOLINT(readability-redundant-declaration)

#include "co_closure.h"
#include "co_routine_inner.h"
#include "coctx.h"
#include "support.h"

#include <memory>
#include <string>
#include <vector>

static void *set_up_a_thread(void *others)
{
    EXPECT(!co_get_curr_thread_env() && !GetCurrThreadCo());
    co_init_curr_thread_env();
    stCoRoutineEnv_t *env = co_get_curr_thread_env();
    EXPECT(env && env != others && GetCurrThreadCo() == co_self());
    co_init_curr_thread_env();
    EXPECT(co_get_curr_thread_env() == env);
    EXPECT_EQ(GetPid(), gettid());
    return env;
}

TEST(each_thread_sets_up_an_environment_of_its_own)
{
    on_thread(set_up_a_thread, set_up_a_thread(nullptr));
}

static void *publish_self(void *where)
{
    *static_cast<stCoRoutine_t **>(where) = GetCurrThreadCo();
    co_yield_env(co_get_curr_thread_env());
    note('x');
    return nullptr;
}

TEST(the_inner_calls_find_suspend_and_free_a_coroutine)
{
    stCoRoutine_t *seen = nullptr, *co = start(stack_kind(1), publish_self, &seen);
    EXPECT(seen == co);
    EXPECT_NOTES("");
    co_free(co);
    EXPECT_OK(co_free_sharestack(stack_kind(1)->share_stack));
}

static void *run_closure(void *closure)
{
    std::unique_ptr<stCoClosure_t>(static_cast<stCoClosure_t *>(closure))->exec();
    return nullptr;
}

TEST(a_closure_copies_its_variables_and_shares_those_of_a_co_ref)
{
    int total = 0;
    std::string log;
    std::shared_ptr<int> step = std::make_shared<int>(10);
    std::vector<co_task_t> tasks;
    co_ref(shared, total, log);
    for (char letter = 'a'; letter <= 'c'; letter++) {
        co_func(job, shared, letter, step)
        {
            shared.total += *step;
            shared.log += letter;
        }
        co_func_end;
        tasks.push_back(spawn(nullptr, run_closure, new job(shared, letter, step)));
    }
    join_all(tasks.data(), 3);
    EXPECT(total == 30 && log == "abc" && step.use_count() == 1);
}

TEST(a_closure_takes_from_one_variable_to_eight)
{
    int a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, sum = 0, &alias = a;
    co_ref(out, sum);
    co_func(add, out, a, b, c, d, e, f, alias)
    {
        out.sum = a + b + c + d + e + f + ++alias;
    }
    co_func_end;
    add(out, a, b, c, d, e, f, alias).exec();
    EXPECT(sum == 23 && a == 1);
}
