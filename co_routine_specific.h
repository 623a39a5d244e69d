/* Per-coroutine variables for C++.
 *
 *     CO_ROUTINE_SPECIFIC(request_state, current);
 *     current->user_id = 7;
 *
 * Each coroutine gets its own zeroed, default-constructed object on first use, which is destroyed
 * with the coroutine. Outside any coroutine the object is the thread's. First use throws
 * std::bad_alloc if memory or pthread keys have run out.
 */
#ifndef CO_ROUTINE_SPECIFIC_H
#define CO_ROUTINE_SPECIFIC_H

#include "co_routine.h"

#ifdef __cplusplus
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

/* For namespace scope. `const` keeps the name to its file, with or without `static` in front. */
#define CO_ROUTINE_SPECIFIC(Type, name) const ::corun::specific<Type> name

namespace corun
{

template <class T> class specific
{
  public:
    /* constexpr, so that constructors of other globals may use the variable. */
    constexpr specific() noexcept : key_plus_one(0)
    {
    }

    T *operator->() const
    {
        pthread_key_t own_key = key();
        void *value = co_getspecific(own_key);
        return value ? static_cast<T *>(value) : make(own_key);
    }

    T &operator*() const
    {
        return *operator->();
    }

  private:
    mutable std::atomic<pthread_key_t> key_plus_one;

    pthread_key_t key() const
    {
        pthread_key_t known = key_plus_one.load(std::memory_order_acquire);
        if (known)
            return known - 1;
        pthread_key_t fresh;
        if (pthread_key_create(&fresh, destroy))
            fail();
        if (key_plus_one.compare_exchange_strong(known, fresh + 1))
            return fresh;
        pthread_key_delete(fresh);
        return known - 1;
    }

    static T *make(pthread_key_t own_key)
    {
        std::unique_ptr<void, void (*)(void *)> memory(aligned_alloc(alignof(T), sizeof(T)), free);
        if (!memory)
            fail();
        std::memset(memory.get(), 0, sizeof(T));
        /* Compilers may otherwise drop stores that come before a constructor. */
        __asm__ __volatile__("" : : "r"(memory.get()) : "memory");
        T *value = ::new (memory.get()) T();
        if (co_setspecific_owned(own_key, memory.release(), destroy)) {
            destroy(value);
            fail();
        }
        return value;
    }

    static void destroy(void *value)
    {
        static_cast<T *>(value)->~T();
        free(value);
    }

    [[noreturn]] static void fail()
    {
#ifdef __cpp_exceptions
        throw std::bad_alloc();
#else
        co_log_err("no memory or pthread key left for CO_ROUTINE_SPECIFIC");
        std::abort();
#endif
    }
};

} // namespace corun
#endif
#endif
