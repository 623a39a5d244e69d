/* corun for C++11 and later: tasks, locks, channels and select. docs/cpp.md is the manual.
 *
 *     auto answer = corun::spawn([] { return 6 * 7; });
 *     int value = answer.join();
 *
 * Failures are thrown as std::system_error with the C call's errno value. A wait throws ECANCELED
 * in a cancelled task and ETIMEDOUT past the task's deadline; only lock() waits regardless.
 */
#ifndef CO_ROUTINE_HPP
#define CO_ROUTINE_HPP

#include "co_routine.h"

#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <cxxabi.h>
#include <exception>
#include <iterator>
#include <memory>
#include <mutex>
#include <new>
#include <system_error>
#include <type_traits>
#include <utility>

namespace corun
{
namespace detail
{

[[noreturn]] inline void fail(int error, const char *call)
{
    throw std::system_error(error, std::generic_category(), call);
}

inline void check(int error, const char *call)
{
    if (error)
        fail(error, call);
}

/* Takes the result of a C call that allocates and sets errno. */
template <class T> T *allocated(T *object, const char *call)
{
    if (!object)
        fail(errno, call);
    return object;
}

struct immovable {
    immovable() = default;
    immovable(const immovable &) = delete;
    immovable &operator=(const immovable &) = delete;
};

} // namespace detail

/* == Time and cancellation == */

/* How long to wait: any std::chrono duration or time point, or by default no limit. It is rounded
 * up to a nanosecond. A time in the past means "only try", and one over a century away no limit. */
class time_limit
{
  public:
    time_limit() = default;
    template <class Rep, class Period>
    time_limit(std::chrono::duration<Rep, Period> duration) : left(round_up(duration))
    {
    }
    template <class Clock, class Duration>
    time_limit(std::chrono::time_point<Clock, Duration> time)
        : left(round_up(wide(time.time_since_epoch()) - wide(Clock::now().time_since_epoch())))
    {
    }

    /* The timeout for a C call. */
    co_time_t count() const noexcept
    {
        return left;
    }

  private:
    /* This type holds every co_time_t exactly, and no duration overflows it. */
    using wide = std::chrono::duration<long double, std::nano>;
    co_time_t left = CO_FOREVER;

    static co_time_t round_up(wide duration) noexcept
    {
        long double exact = duration.count();
        if (!(exact > 0))
            return 0;
        /* The bound leaves room to add co_now(). */
        if (exact > static_cast<long double>(INT64_MAX / 2))
            return CO_FOREVER;
        co_time_t whole = static_cast<co_time_t>(exact);
        return static_cast<long double>(whole) < exact ? whole + 1 : whole;
    }
};

/* While it lives, the running coroutine's waits ignore cancellation and the deadline. */
class shield_guard : detail::immovable
{
  public:
    shield_guard() noexcept : was_up(co_shield(true))
    {
    }
    ~shield_guard()
    {
        co_shield(was_up);
    }

  private:
    bool was_up;
};

/* While it lives, the running coroutine has this deadline, unless it had an earlier one. */
class deadline_guard : detail::immovable
{
  public:
    explicit deadline_guard(time_limit limit)
    {
        co_time_t inner = limit.count() < 0 ? CO_FOREVER : co_now() + limit.count();
        detail::check(co_set_deadline(inner, &outer), "corun::deadline_guard");
        if (outer >= 0 && (inner < 0 || outer < inner))
            co_set_deadline(outer, nullptr);
    }
    ~deadline_guard()
    {
        co_set_deadline(outer, nullptr);
    }

  private:
    co_time_t outer = CO_FOREVER;
};

inline void sleep_for(time_limit duration)
{
    detail::check(co_sleep(duration.count()), "corun::sleep");
}

inline void sleep_until(time_limit time)
{
    sleep_for(time);
}

namespace detail
{

/* The C calls give the deadline and the shield only in exchange for new ones. */
inline bool is_past_deadline() noexcept
{
    co_time_t deadline = CO_FOREVER;
    co_set_deadline(CO_FOREVER, &deadline);
    co_set_deadline(deadline, nullptr);
    bool shielded = co_shield(true);
    co_shield(shielded);
    return !shielded && deadline >= 0 && deadline <= co_now();
}

/* Returns if `error` says that the wait's own limit has passed, and throws it otherwise. */
__attribute__((noinline)) inline void expect_timeout(int error, time_limit limit, const char *call)
{
    if (error != ETIMEDOUT || limit.count() < 0 || (limit.count() && is_past_deadline()))
        fail(error, call);
}

/* Takes a wait's result, and tells whether the wait succeeded within its own limit. */
inline bool in_time(int error, time_limit limit, const char *call)
{
    if (error)
        expect_timeout(error, limit, call);
    return !error;
}

inline time_limit no_wait()
{
    return std::chrono::nanoseconds(0);
}

} // namespace detail

/* == Tasks == */

namespace detail
{

/* This is std::uncaught_exceptions, which libstdc++ exports but hides from strict C++11 and 14. */
__attribute__((visibility("default"))) int uncaught_exceptions() noexcept
    __asm__("_ZSt19uncaught_exceptionsv");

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
    bool obeyed_cancel = false; /* The task was cancelled, and `exception` only says so. */
    std::atomic<bool> one_has_left{false};

    virtual ~outcome() = default;

    /* Called by the task as it ends and by the handle as it detaches. The exchange hands the first
     * caller's writes to the second, who cleans up. */
    void leave() noexcept
    {
        if (!one_has_left.exchange(true, std::memory_order_acq_rel))
            return;
        if (!report())
            terminate_with_exception();
        delete this;
    }

    /* Tells the listener of an exception that join will not rethrow. False if nobody heard it. */
    bool report() noexcept
    {
        return !exception || obeyed_cancel || co_report_exception(&exception);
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

/* Runs a task's work. If that throws, calls `on_exception` from the catch block, with whether the
 * exception only says that the task was cancelled. */
template <class Work, class Handler> void attempt(Work work, Handler on_exception)
{
    try {
        work();
#ifdef __GLIBCXX__
    } catch (abi::__forced_unwind &) {
        throw; /* pthread_exit and pthread_cancel must not be stopped. */
#endif
    } catch (const std::system_error &error) {
        on_exception(co_cancelled() && error.code() == std::errc::operation_canceled);
    } catch (...) {
        on_exception(false);
    }
}

/* The one allocation of a spawn. */
template <class F> struct job final : outcome<result_of<F>> {
    slot<F> function;

    static void *run(void *arg)
    {
        job *self = static_cast<job *>(arg);
        attempt([&] { self->result.fill_from(std::move(self->function.value)); },
                [&](bool obeyed) {
                    self->exception = std::current_exception();
                    self->obeyed_cancel = obeyed;
                });
        /* Captures end with the task, as a thread's do, and their destructors may wait. */
        self->function.clear();
        self->leave();
        return nullptr;
    }
};

} // namespace detail

/* The right to join a task that returns T. Dropping it detaches the task, unless an exception drops
 * it: then it cancels the task and waits for its end, since the task may use the dying frame.
 *
 * A detached task's exception goes to the listener (see co_set_listener) of the thread on which the
 * later of the throw and the detach happens. Without a listener, std::terminate is called. */
template <class T> class task
{
  public:
    task() noexcept = default;
    task(co_task_t started, detail::outcome<T> *state) noexcept
        : task_id(started), shared(state), exceptions_at_spawn(detail::uncaught_exceptions())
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
        if (shared && detail::uncaught_exceptions() > exceptions_at_spawn)
            cancel_and_join();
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
        detail::check(error, "corun::task::join");
        if (ended->exception)
            std::rethrow_exception(ended->exception);
        return ended->result.take();
    }

    T join(time_limit limit)
    {
        return join(limit.count());
    }

    /* Cancels the task, waits for its end with the shield up, and drops its value. Only the
     * listener hears of its exception. Does nothing unless joinable, or if the task is the caller.
     */
    void cancel_and_join() noexcept
    {
        if (!shared || task_id == co_task_self())
            return;
        shield_guard shield;
        int error;
        do {
            cancel();
            error = co_join(task_id, nullptr);
            if (!error || has_died(error)) {
                std::unique_ptr<detail::outcome<T>>(release())->report();
                return;
            }
        } while (error == ETIMEDOUT || error == ENOMEM); /* co_resume can end the wait. */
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
        std::swap(exceptions_at_spawn, other.exceptions_at_spawn);
    }

  private:
    co_task_t task_id = 0;
    detail::outcome<T> *shared = nullptr;
    int exceptions_at_spawn = 0;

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
    detail::check(error, "corun::spawn");
    return {id, state.release()};
}

/* The same on this thread's loop, or in the caller's worker group. */
template <class F>
task<detail::result_of<F>> spawn(F &&function, const stCoRoutineAttr_t *attr = nullptr)
{
    return corun::spawn(nullptr, std::forward<F>(function), attr);
}

/* == Scopes == */

/* A group of tasks that end before it does: see co_scope_alloc. The first exception from one of
 * them cancels the others, and comes out of join, spawn or the destructor. */
class scope : detail::immovable
{
  public:
    /* At most `limit` tasks exist at once; 0 means any number. */
    explicit scope(co_workers_t *workers = nullptr, unsigned limit = 0)
        : shared(new state(workers, limit))
    {
    }

    /* Joins, unless an exception runs it. Then it cancels the tasks that are left, and waits. */
    ~scope() noexcept(false) // NOLINT(bugprone-exception-escape)
    {
        std::unique_ptr<state> ending(shared);
        if (detail::uncaught_exceptions() <= exceptions_at_start)
            join();
    }

    /* Runs a copy of `function`, or the moved original, after waiting for room. Drops its value. */
    template <class F> void spawn(F &&function, const stCoRoutineAttr_t *attr = nullptr)
    {
        using job = member<detail::decay<F>>;
        std::unique_ptr<job> task(new job{shared, std::forward<F>(function)});
        int error = co_scope_spawn(shared->tasks, attr, job::run, task.get(), CO_FOREVER);
        if (!error) {
            static_cast<void>(task.release());
            return;
        }
        if (co_self() == shared->maker)
            shared->pass_on();
        detail::fail(error, "corun::scope::spawn");
    }

    /* Waits for all the tasks, and rethrows the first exception. Throws co_scope_wait's errors as
     * std::system_error, and ETIMEDOUT after `limit`. */
    void join(time_limit limit = time_limit())
    {
        int error = co_scope_wait(shared->tasks, limit.count());
        if (error != EDEADLK)
            shared->pass_on();
        detail::check(error, "corun::scope::join");
    }

    /* As co_scope_cancel. From now on, a task that ends by throwing ECANCELED has not failed. */
    int cancel() noexcept
    {
        shared->dismissed = true;
        return co_scope_cancel(shared->tasks);
    }

    co_scope_t *native_handle() const noexcept
    {
        return shared->tasks;
    }

  private:
    /* The tasks use this, so it is not in the scope, which may be on a shared stack. */
    struct state : detail::immovable {
        co_scope_t *tasks;
        stCoRoutine_t *maker = co_self();
        /* Whoever sets `failed` writes `first`, and whoever clears `unheard` may read it. */
        std::atomic<bool> dismissed{false}, failed{false}, unheard{false};
        std::exception_ptr first;

        state(co_workers_t *workers, unsigned limit)
            : tasks(detail::allocated(co_scope_alloc(workers, limit), "corun::scope"))
        {
        }
        ~state()
        {
            dismissed = true;
            if (co_scope_free(tasks)) {
                co_log_err("a corun::scope must be destroyed by the coroutine that made it");
                std::terminate();
            }
            if (unheard)
                co_report_exception(&first);
        }
        void pass_on()
        {
            if (unheard.exchange(false))
                std::rethrow_exception(first);
        }
        /* A task calls this from a catch block. */
        void note_exception(bool obeyed_cancel) noexcept
        {
            if (obeyed_cancel && dismissed)
                return;
            std::exception_ptr exception = std::current_exception();
            if (!failed.exchange(true)) {
                first = std::move(exception);
                unheard = true;
                co_scope_cancel(tasks);
            } else if (!obeyed_cancel) {
                co_report_exception(&exception);
            }
        }
    };

    template <class F> struct member {
        state *owner;
        F function;

        static void *run(void *arg)
        {
            std::unique_ptr<member> self(static_cast<member *>(arg));
            detail::attempt(
                [&] { static_cast<void>(std::move(self->function)()); },
                [&](bool obeyed_cancel) { self->owner->note_exception(obeyed_cancel); });
            return nullptr;
        }
    };

    state *shared;
    int exceptions_at_start = detail::uncaught_exceptions();
};

/* == Locks == */

namespace detail
{

/* The standard's TimedLockable, on a C object that `destroy` frees, `take` locks and `give`
 * unlocks. */
template <class Object, int (*destroy)(Object *), int (*take)(Object *, co_time_t),
          int (*give)(Object *)>
class lockable : immovable
{
  public:
    /* Ignores cancellation and the deadline, so that a destructor can use a guard. */
    void lock()
    {
        lock_with(take);
    }
    bool try_lock() noexcept
    {
        return try_with(take);
    }
    bool try_lock_for(time_limit duration)
    {
        return in_time(take(object, duration.count()), duration, "corun: lock");
    }
    bool try_lock_until(time_limit time)
    {
        return try_lock_for(time);
    }
    void unlock() noexcept
    {
        if (int error = give(object)) {
            co_log_err("unlock failed: %s", std::strerror(error));
            std::terminate();
        }
    }
    Object *native_handle() const noexcept
    {
        return object;
    }

  protected:
    using take_function = int (*)(Object *, co_time_t);

    explicit lockable(Object *made) : object(allocated(made, "corun: new lock"))
    {
    }
    ~lockable()
    {
        destroy(object);
    }
    void lock_with(take_function how)
    {
        if (refused.load(std::memory_order_relaxed) || how(object, CO_FOREVER))
            lock_slow(how);
    }
    bool try_with(take_function how) noexcept
    {
        if (!how(object, 0))
            return true;
        refused.store(co_self(), std::memory_order_relaxed);
        return false;
    }

  private:
    Object *object;
    /* Whose try_lock has failed since the last lock(). It is only a hint. */
    std::atomic<stCoRoutine_t *> refused{nullptr};

    /* When a try_lock fails, std::lock drops its other locks and waits for that one. A semaphore
     * hands a unit to the oldest waiter, so three such callers would pass two units round for ever.
     * A refused caller therefore stays out of the queue at first, which lets the queue drain. */
    __attribute__((noinline)) void lock_slow(take_function how)
    {
        shield_guard shield;
        int error = ETIMEDOUT;
        if (refused.exchange(nullptr, std::memory_order_relaxed) == co_self())
            for (co_time_t pause = CO_USEC(16);
                 (error = how(object, 0)) == ETIMEDOUT && pause < CO_MSEC(10); pause *= 2)
                co_sleep(pause);
        while (error == ETIMEDOUT) /* co_resume can end the wait. */
            error = how(object, CO_FOREVER);
        check(error, "corun: lock");
    }
};

} // namespace detail

/* As std::timed_mutex, but owned by a coroutine. */
class mutex : public detail::lockable<co_mutex_t, co_mutex_free, co_mutex_lock, co_mutex_unlock>
{
  public:
    mutex() : lockable(co_mutex_alloc())
    {
    }
};

/* As std::shared_timed_mutex. A reader queues behind a waiting writer. */
class shared_mutex
    : public detail::lockable<co_rwlock_t, co_rwlock_free, co_rwlock_wrlock, co_rwlock_unlock>
{
  public:
    shared_mutex() : lockable(co_rwlock_alloc())
    {
    }
    void lock_shared()
    {
        lock_with(co_rwlock_rdlock);
    }
    bool try_lock_shared() noexcept
    {
        return try_with(co_rwlock_rdlock);
    }
    bool try_lock_shared_for(time_limit duration)
    {
        int error = co_rwlock_rdlock(native_handle(), duration.count());
        return detail::in_time(error, duration, "corun: lock");
    }
    bool try_lock_shared_until(time_limit time)
    {
        return try_lock_shared_for(time);
    }
    void unlock_shared() noexcept
    {
        unlock();
    }
};

/* As std::counting_semaphore. It is also a lock, so that a guard can hold one unit. */
class semaphore : public detail::lockable<co_sem_t, co_sem_free, co_sem_wait, co_sem_post>
{
  public:
    explicit semaphore(unsigned count) : lockable(co_sem_alloc(count))
    {
    }
    /* Unlike lock(), this heeds cancellation and the deadline. */
    void acquire()
    {
        try_lock_for(time_limit());
    }
    bool try_acquire() noexcept
    {
        return !co_sem_wait(native_handle(), 0);
    }
    bool try_acquire_for(time_limit duration)
    {
        return try_lock_for(duration);
    }
    bool try_acquire_until(time_limit time)
    {
        return try_lock_for(time);
    }
    void release(unsigned count = 1)
    {
        for (co_sem_t *sem = native_handle(); count; count--)
            detail::check(co_sem_post(sem), "corun::semaphore::release");
    }
};

/* As std::condition_variable. A wait holds the mutex again when it returns or throws. */
class condition_variable : detail::immovable
{
  public:
    condition_variable() : cond(detail::allocated(co_cond_alloc(), "corun::condition_variable"))
    {
    }
    ~condition_variable()
    {
        co_cond_free(cond);
    }
    void notify_one() noexcept
    {
        co_cond_signal(cond);
    }
    void notify_all() noexcept
    {
        co_cond_broadcast(cond);
    }
    void wait(std::unique_lock<mutex> &lock)
    {
        wait_for(lock, time_limit());
    }
    template <class Predicate> void wait(std::unique_lock<mutex> &lock, Predicate ready)
    {
        while (!ready())
            wait(lock);
    }
    std::cv_status wait_for(std::unique_lock<mutex> &lock, time_limit duration)
    {
        int error =
            lock ? co_cond_wait(cond, lock.mutex()->native_handle(), duration.count()) : EPERM;
        bool woken = detail::in_time(error, duration, "corun::condition_variable::wait");
        return woken ? std::cv_status::no_timeout : std::cv_status::timeout;
    }
    template <class Predicate>
    bool wait_for(std::unique_lock<mutex> &lock, time_limit duration, Predicate ready)
    {
        co_time_t end = co_now() + duration.count();
        while (!ready()) {
            if (duration.count() < 0)
                wait(lock);
            else if (wait_for(lock, std::chrono::nanoseconds(end - co_now())) ==
                     std::cv_status::timeout)
                return ready();
        }
        return true;
    }
    std::cv_status wait_until(std::unique_lock<mutex> &lock, time_limit time)
    {
        return wait_for(lock, time);
    }
    template <class Predicate>
    bool wait_until(std::unique_lock<mutex> &lock, time_limit time, Predicate ready)
    {
        return wait_for(lock, time, std::move(ready));
    }
    stCoCond_t *native_handle() const noexcept
    {
        return cond;
    }

  private:
    stCoCond_t *cond;
};

/* == Channels == */

namespace detail
{

/* A T in the form that a C channel can copy: the `size` bytes at wire(). This form is the T's own
 * bytes. After a send, sent() or give_back() says whether the channel took it. */
template <class T, bool = std::is_trivially_copyable<T>::value> struct parcel {
    static constexpr size_t size = sizeof(T);
    alignas(T) unsigned char bytes[sizeof(T)];

    void *wire() noexcept
    {
        return bytes;
    }
    T *get() const noexcept
    {
        return static_cast<T *>(const_cast<void *>(static_cast<const void *>(bytes)));
    }
    template <class U> void pack(U &&value)
    {
        ::new (wire()) T(std::forward<U>(value));
    }
    void sent() noexcept
    {
    }
    void give_back(const T &) noexcept
    {
    }
};

/* Any other T travels as a pointer to the heap. The C channel copies under a spin lock, where no
 * constructor may run, since it could throw or wait. */
template <class T> struct parcel<T, false> {
    static constexpr size_t size = sizeof(T *);
    T *owned = nullptr;

    parcel() = default;
    parcel(parcel &&other) noexcept : owned(other.owned)
    {
        other.owned = nullptr;
    }
    parcel &operator=(parcel other) noexcept
    {
        std::swap(owned, other.owned);
        return *this;
    }
    ~parcel()
    {
        if (!owned)
            return;
        owned->T::~T();
        std::free(owned);
    }
    void *wire() noexcept
    {
        return &owned;
    }
    T *get() const noexcept
    {
        return owned;
    }
    template <class U> void pack(U &&value)
    {
        /* Before C++17, new ignores an extended alignment. */
        std::unique_ptr<void, void (*)(void *)> memory(aligned_alloc(alignof(T), sizeof(T)),
                                                       std::free);
        if (!memory)
            throw std::bad_alloc();
        // NOLINTNEXTLINE(clang-analyzer-cplusplus.Move): an earlier select may have given it back.
        ::new (memory.get()) T(std::forward<U>(value));
        owned = static_cast<T *>(memory.release());
    }
    void sent() noexcept
    {
        owned = nullptr;
    }
    void give_back(const T &) noexcept
    {
    }
    template <class U = T>
    typename std::enable_if<std::is_move_assignable<U>::value>::type give_back(T &origin)
    {
        if (owned)
            origin = std::move(*owned);
    }
};

template <class T, class F> struct recv_case;

} // namespace detail

/* How a send or a receive ended. It is true if an element was passed. */
class channel_status
{
  public:
    explicit channel_status(int result) noexcept : error(result)
    {
    }
    explicit operator bool() const noexcept
    {
        return !error;
    }
    bool closed() const noexcept
    {
        return error == EPIPE;
    }
    bool timed_out() const noexcept
    {
        return error == ETIMEDOUT;
    }

  protected:
    int error;
};

template <class T> class channel;

/* The result of a receive. If it is true it owns an element, which * and -> reach. */
template <class T> class received : public channel_status
{
  public:
    T &operator*() & noexcept
    {
        return *element.get();
    }
    const T &operator*() const & noexcept
    {
        return *element.get();
    }
    T &&operator*() && noexcept
    {
        return std::move(*element.get());
    }
    T *operator->() noexcept
    {
        return element.get();
    }
    const T *operator->() const noexcept
    {
        return element.get();
    }

  private:
    friend class channel<T>;
    template <class, class> friend struct detail::recv_case;
    detail::parcel<T> element;

    received() noexcept : channel_status(EPIPE)
    {
    }
};

/* A first-in, first-out queue of any movable T, for any number of senders and receivers. */
template <class T> class channel : detail::immovable
{
  public:
    using value_type = T;

    /* With capacity 0, a send waits for a receiver. */
    explicit channel(size_t capacity = 0)
        : chan(
              detail::allocated(co_chan_alloc(detail::parcel<T>::size, capacity), "corun::channel"))
    {
    }
    ~channel()
    {
        close();
        for (received<T> rest; !co_chan_recv(chan, rest.element.wire(), 0);)
            rest = received<T>();
        co_chan_free(chan);
    }

    channel_status send(const T &value, time_limit limit = {})
    {
        return send_as(value, limit);
    }
    /* A failed send moves the element back into `value`, if T can be assigned. */
    channel_status send(T &&value, time_limit limit = {})
    {
        return send_as(std::move(value), limit);
    }
    channel_status try_send(const T &value)
    {
        return send(value, detail::no_wait());
    }
    channel_status try_send(T &&value)
    {
        return send(std::move(value), detail::no_wait());
    }

    received<T> recv(time_limit limit = {})
    {
        received<T> result;
        recv_into(result, limit);
        return result;
    }
    received<T> try_recv()
    {
        return recv(detail::no_wait());
    }

    /* Fails waiting and later sends. Buffered elements can still be received. */
    void close() noexcept
    {
        co_chan_close(chan);
    }

    /* Receives until the channel is closed and empty. */
    class iterator
    {
      public:
        using iterator_category = std::input_iterator_tag;
        using value_type = T;
        using difference_type = std::ptrdiff_t;
        using pointer = T *;
        using reference = T &;

        iterator() = default;
        explicit iterator(channel &from) : source(&from)
        {
            ++*this;
        }
        T &operator*() const noexcept
        {
            return *current.element.get();
        }
        T *operator->() const noexcept
        {
            return current.element.get();
        }
        iterator &operator++()
        {
            current = received<T>();
            source->recv_into(current, time_limit());
            return *this;
        }
        void operator++(int)
        {
            ++*this;
        }
        bool operator==(const iterator &other) const noexcept
        {
            return current.closed() == other.current.closed();
        }
        bool operator!=(const iterator &other) const noexcept
        {
            return !(*this == other);
        }

      private:
        channel *source = nullptr;
        received<T> current;
    };
    iterator begin()
    {
        return iterator(*this);
    }
    iterator end() noexcept
    {
        return iterator();
    }

    /* Its elements are Ts only if T is trivially copyable. */
    co_chan_t *native_handle() const noexcept
    {
        return chan;
    }

  private:
    co_chan_t *chan;

    template <class U> channel_status send_as(U &&value, time_limit limit)
    {
        detail::parcel<T> element;
        element.pack(std::forward<U>(value));
        int error = co_chan_send(chan, element.wire(), limit.count());
        if (!error) {
            element.sent();
        } else {
            element.give_back(value); // NOLINT(bugprone-use-after-move): it is assigned to.
            if (error != EPIPE)
                detail::expect_timeout(error, limit, "corun::channel::send");
        }
        return channel_status(error);
    }

    void recv_into(received<T> &empty, time_limit limit)
    {
        empty.error = co_chan_recv(chan, empty.element.wire(), limit.count());
        if (empty.error && empty.error != EPIPE)
            detail::expect_timeout(empty.error, limit, "corun::channel::recv");
    }
};

/* == Select == */

namespace detail
{

/* A kind of case has three steps. prepare() describes it to co_select. settle() decides who owns
 * its element, and is told whether the element was passed. run() calls the chosen handler. */
template <class T, class F> struct recv_case {
    co_chan_t *chan;
    F handler;
    parcel<T> element;

    co_case_t prepare()
    {
        return {CO_RECV, chan, element.wire(), -1};
    }
    void settle(bool)
    {
    }
    void run(int error)
    {
        received<T> result;
        result.error = error;
        result.element = std::move(element);
        handler(std::move(result));
    }
};

/* `Source` is const T & for a copy, and T && for a move. */
template <class T, class Source, class F> struct send_case {
    co_chan_t *chan;
    typename std::remove_reference<Source>::type *origin;
    F handler;
    parcel<T> element;

    co_case_t prepare()
    {
        element.pack(static_cast<Source>(*origin));
        return {CO_SEND, chan, element.wire(), -1};
    }
    void settle(bool passed)
    {
        if (passed)
            element.sent();
        else
            element.give_back(*origin);
    }
    void run(int error)
    {
        handler(channel_status(error));
    }
};

/* A descriptor, or with CO_SKIP a timeout. */
template <class F> struct event_case {
    co_op_t op;
    int fd;
    F handler;

    co_case_t prepare()
    {
        return {op, nullptr, nullptr, fd};
    }
    void settle(bool)
    {
    }
    void run(int)
    {
        handler();
    }
};

template <class Kind> struct select_case {
    Kind kind;
    time_limit limit;
    bool enabled;

    /* Leaves the case out unless `condition` holds. */
    select_case &&when(bool condition) &&
    {
        enabled = enabled && condition;
        return std::move(*this);
    }
};

/* The elements of a braced list are evaluated from left to right. */
using in_order = std::initializer_list<int>;

} // namespace detail

/* The cases of select. `handler` takes a received<T>, which is false if the channel is closed. */
template <class T, class F>
detail::select_case<detail::recv_case<T, F>> on_recv(channel<T> &from, F handler)
{
    return {{from.native_handle(), std::move(handler), {}}, {}, true};
}

/* `handler` takes a channel_status, which is false if the channel is closed. */
template <class T, class F>
detail::select_case<detail::send_case<T, const T &, F>>
on_send(channel<T> &to, const typename channel<T>::value_type &value, F handler)
{
    return {{to.native_handle(), std::addressof(value), std::move(handler), {}}, {}, true};
}

template <class T, class F>
detail::select_case<detail::send_case<T, T &&, F>>
on_send(channel<T> &to, typename channel<T>::value_type &&value, F handler)
{
    return {{to.native_handle(), std::addressof(value), std::move(handler), {}}, {}, true};
}

template <class F> detail::select_case<detail::event_case<F>> on_readable(int fd, F handler)
{
    return {{CO_READABLE, fd, std::move(handler)}, {}, true};
}

template <class F> detail::select_case<detail::event_case<F>> on_writable(int fd, F handler)
{
    return {{CO_WRITABLE, fd, std::move(handler)}, {}, true};
}

template <class F>
detail::select_case<detail::event_case<F>> on_timeout(time_limit limit, F handler)
{
    return {{CO_SKIP, -1, std::move(handler)}, limit, true};
}

/* Waits until a case can proceed, performs that one alone, and calls its handler. */
template <class... Kinds> void select(detail::select_case<Kinds> &&...cases)
{
    constexpr int count = sizeof...(Kinds);
    const co_case_t wanted[] = {(cases.enabled ? cases.kind.prepare() : co_case_t())...};
    const time_limit limits[] = {(cases.enabled ? cases.limit : time_limit())...};
    /* As an unsigned number, CO_FOREVER is the longest time. */
    int soonest = 0;
    for (int i = 1; i < count; i++)
        if (static_cast<uint64_t>(limits[i].count()) <
            static_cast<uint64_t>(limits[soonest].count()))
            soonest = i;

    int chosen, index = 0;
    int error = co_select(wanted, count, limits[soonest].count(), &chosen);
    /* The passed element is settled first, since giving back another may throw. */
    (void)detail::in_order{(index++ == chosen && !error ? cases.kind.settle(true) : void(), 0)...};
    (void)detail::in_order{(cases.kind.settle(false), 0)...};
    if (error && error != EPIPE) {
        detail::expect_timeout(error, limits[soonest], "corun::select");
        chosen = soonest;
    }
    index = 0;
    (void)detail::in_order{(index++ == chosen ? cases.kind.run(error) : void(), 0)...};
}

} // namespace corun
#endif
