/* These are the functions of co_routine_inner.h, under the names that C++ gives them. */
#include "co_routine_inner.h"

#include "base/sys.h"
#include "core/env.h"

/* They are weak, since a program that links statically may have a GetPid of its own. */
#define CXX_NAME(mangled) __asm__(#mangled) EXPORT __attribute__((weak))

void co_init_curr_thread_env(void) CXX_NAME(_Z23co_init_curr_thread_envv);
stCoRoutineEnv_t *co_get_curr_thread_env(void) CXX_NAME(_Z22co_get_curr_thread_envv);
stCoRoutine_t *GetCurrThreadCo(void) CXX_NAME(_Z15GetCurrThreadCov);
void co_yield_env(stCoRoutineEnv_t *env) CXX_NAME(_Z12co_yield_envP16stCoRoutineEnv_t);
void co_free(stCoRoutine_t *co) CXX_NAME(_Z7co_freeP13stCoRoutine_t);
pid_t GetPid(void) CXX_NAME(_Z6GetPidv);

void co_init_curr_thread_env(void)
{
    env_get();
}

stCoRoutineEnv_t *co_get_curr_thread_env(void)
{
    return env_peek();
}

stCoRoutine_t *GetCurrThreadCo(void)
{
    return routine_peek();
}

void co_yield_env(stCoRoutineEnv_t *env)
{
    (void)env;
    co_yield_ct();
}

void co_free(stCoRoutine_t *co)
{
    co_release(co);
}

pid_t GetPid(void)
{
    return (pid_t)sys(gettid, 0);
}
