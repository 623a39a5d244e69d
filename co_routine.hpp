/* corun's tasks for C++11 and later.
 *
 *     auto answer = corun::spawn([] { return 6 * 7; });
 *     int value = answer.join();
 *
 * An exception that leaves a task is rethrown by join. If the task is detached instead, before or
 * after it throws, the exception goes to the listener (see co_set_listener) of the thread on which
 * the later of the two happens. Without a listener, std::terminate is called.
 */
#ifndef CO_ROUTINE_HPP
#define CO_ROUTINE_HPP

#include "co_routine.h"

#include <atomic>
#include <cerrno>
#include <cxxabi.h>
#include <exception>
#include <memory>
#include <new>
#include <system_error>
#include <type_traits>
#include <utility>

namespace corun
{
namespace detail
{

template <class F> using decay = typename std::decay<F>::type;
template <class F> using result_of = decay<decltype(std::declval<decay<F>>()())>;

/* Room for a T that comes later or leaves early. */
template <class T> struct slot {
    union {
        T value;
    };
    bool full = false;

    slot()
    {
    }
    ~slot()
    {
        clear();
    }
    template <class... A> void emplace(A &&...arguments)
    {
        ::new (static_cast<void *>(std::addressof(value))) T(std::forward<A>(arguments)...);
        full = true;
    }
    template <class F> void fill_from(F &&function)
    {
        emplace(std::forward<F>(function)());
    }
    T take()
    {
        return std::move(value);
    }
    void clear()
    {
        if (full)
            value.~T();
        full = false;
    }
};

template <> struct slot<void> {
    template <class F> void fill_from(F &&function)
    {
        std::forward<F>(function)();
    }
    void take()
    {
    }
};

/* What a task and its handle share. */
template <class T> struct outcome {
    slot<T> result;
    std::exception_ptr exception;
    std::atomic<bool> one_has_left{false};

    virtual ~outcome() = default;

    /* Called by the task as it ends and by the handle as it detaches. The exchange hands the first
     * caller's writes to the second, who cleans up. */
    void leave() noexcept
    {
        if (!one_has_left.exchange(true, std::memory_order_acq_rel))
            return;
        if (exception && !co_report_exception(&exception))
            terminate_with_exception();
        delete this;
    }

    /* From a catch block, so that the terminate handler can tell what was thrown. */
    [[noreturn]] void terminate_with_exception() noexcept
    {
        try {
            std::rethrow_exception(exception);
        } catch (...) {
            std::terminate();
        }
    }
};

/* The one allocation of a spawn. */
template <class F> struct job final : outcome<result_of<F>> {
    slot<F> function;

    static void *run(void *arg)
    {
        job *self = static_cast<job *>(arg);
        try {
            self->result.fill_from(std::move(self->function.value));
#ifdef __GLIBCXX__
        } catch (abi::__forced_unwind &) {
            throw; /* pthread_exit and pthread_cancel must not be stopped. */
#endif
        } catch (...) {
            self->exception = std::current_exception();
        }
        /* Captures end with the task, as a thread's do, and their destructors may wait. */
        self->function.clear();
        self->leave();
        return nullptr;
    }
};

[[noreturn]] inline void fail(int error, const char *call)
{
    throw std::system_error(error, std::generic_category(), call);
}

} // namespace detail

/* The right to join a task that returns T. Dropping it detaches the task. */
template <class T> class task
{
  public:
    task() noexcept = default;
    task(co_task_t started, detail::outcome<T> *state) noexcept : task_id(started), shared(state)
    {
    }
    task(task &&other) noexcept
    {
        swap(other);
    }
    task &operator=(task &&other) noexcept
    {
        task(std::move(other)).swap(*this);
        return *this;
    }
    ~task()
    {
        detach();
    }

    /* Whether there is a task, neither joined nor detached. */
    bool joinable() const noexcept
    {
        return shared != nullptr;
    }

    /* For co_cancel and co_task_info; 0 unless joinable. */
    co_task_t id() const noexcept
    {
        return task_id;
    }

    /* As co_cancel. */
    int cancel() const noexcept
    {
        return co_cancel(task_id);
    }

    /* Returns the task's value or rethrows its exception. Throws co_join_timed's errors as
     * std::system_error; after ETIMEDOUT or ECANCELED the task is still joinable. */
    T join(co_time_t timeout = CO_FOREVER)
    {
        if (!shared)
            detail::fail(EINVAL, "corun::task::join");
        int error = co_join_timed(task_id, nullptr, timeout);
        if (error && !has_died(error))
            detail::fail(error, "corun::task::join");
        std::unique_ptr<detail::outcome<T>> ended(release());
        if (error)
            detail::fail(error, "corun::task::join");
        if (ended->exception)
            std::rethrow_exception(ended->exception);
        return ended->result.take();
    }

    /* Lets the task finish alone; does nothing unless joinable. A detached task that never
     * finishes, because its thread ends first, never destroys its function. */
    void detach() noexcept
    {
        if (!shared)
            return;
        co_detach(task_id);
        release()->leave();
    }

    void swap(task &other) noexcept
    {
        std::swap(task_id, other.task_id);
        std::swap(shared, other.shared);
    }

  private:
    co_task_t task_id = 0;
    detail::outcome<T> *shared = nullptr;

    detail::outcome<T> *release() noexcept
    {
        detail::outcome<T> *state = shared;
        task_id = 0;
        shared = nullptr;
        return state;
    }

    /* ENOMEM is either the task's end or a failure of our own wait. Only the first leaves a stale
     * id, and asking again may also find that the task has finished meanwhile. */
    bool has_died(int &error) noexcept
    {
        if (error != ENOMEM)
            return error == EOWNERDEAD;
        int again = co_join_timed(task_id, nullptr, 0);
        if (again == 0 || again == EOWNERDEAD)
            error = again;
        return again == ESRCH || error != ENOMEM;
    }
};

/* Runs a copy of `function`, or the moved original, as a task in `workers`; nullptr means where
 * co_spawn would. Throws co_spawn's errors as std::system_error. */
template <class F>
task<detail::result_of<F>> spawn(co_workers_t *workers, F &&function,
                                 const stCoRoutineAttr_t *attr = nullptr)
{
    using job = detail::job<detail::decay<F>>;
    std::unique_ptr<job> state(new job);
    state->function.emplace(std::forward<F>(function));
    co_task_t id = 0;
    int error = workers ? co_workers_spawn(workers, &id, attr, job::run, state.get())
                        : co_spawn(&id, attr, job::run, state.get());
    if (error)
        detail::fail(error, "corun::spawn");
    return {id, state.release()};
}

/* The same on this thread's loop, or in the caller's worker group. */
template <class F>
task<detail::result_of<F>> spawn(F &&function, const stCoRoutineAttr_t *attr = nullptr)
{
    return corun::spawn(nullptr, std::forward<F>(function), attr);
}

} // namespace corun
#endif
