/* Each thread leaves a value of its own in OpenSSL, Python and jemalloc, waits past a deadline
 * while the others do the same, and must find the value again. */
#include <Python.h>

#include "co_routine.h"

#include <err.h>
#include <jemalloc/jemalloc.h>
#include <openssl/err.h>
#include <pthread.h>

enum { THREADS = 100, ROUNDS = 5 };

static void require(bool condition, const char *what)
{
    if (!condition)
        errx(EXIT_FAILURE, "this does not hold: %s", what);
}

static void let_others_run(void)
{
    co_set_deadline(co_now() + CO_MSEC(2), NULL);
    require(usleep(600000000) && errno == ETIMEDOUT, "the deadline ends a sleep");
    co_set_deadline(CO_FOREVER, NULL);
}

static void use_openssl(int number)
{
    ERR_raise(ERR_LIB_USER, number);
    let_others_run();
    require(ERR_GET_REASON(ERR_get_error()) == number && !ERR_get_error(), "OpenSSL's own error");
}

static void use_python(int number)
{
    char code[100];
    (void)snprintf(code, sizeof code, "own.n = %d; time.sleep(0.002); assert own.n == %d", number,
                   number);
    PyGILState_STATE state = PyGILState_Ensure();
    require(!PyRun_SimpleString(code), "Python's own threading.local");
    PyGILState_Release(state);
}

static uint64_t bytes_allocated(void)
{
    uint64_t bytes;
    require(!mallctl("thread.allocated", &bytes, &(size_t){sizeof bytes}, NULL, 0), "mallctl");
    return bytes;
}

static void use_jemalloc(int number)
{
    size_t size = 100 * (size_t)number;
    uint64_t before = bytes_allocated();
    void *block = mallocx(size, 0);
    let_others_run();
    require(bytes_allocated() - before == nallocx(size, 0), "jemalloc's own count");
    dallocx(block, 0);
}

static void *use_all(void *number)
{
    for (int round = 0; round < ROUNDS; round++) {
        use_openssl((int)(intptr_t)number);
        use_python((int)(intptr_t)number);
        use_jemalloc((int)(intptr_t)number);
    }
    require(gettid() > 1 << 22, "the thread is a coroutine");
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    Py_Initialize();
    require(!PyRun_SimpleString("import threading, time; own = threading.local()"), "import");
    PyThreadState *state = PyEval_SaveThread();
    for (int i = 0; i < THREADS; i++)
        require(!pthread_create(&threads[i], NULL, use_all, (void *)(intptr_t)(i + 1)), "create");
    for (int i = 0; i < THREADS; i++)
        require(!pthread_join(threads[i], NULL), "join");
    PyEval_RestoreThread(state);
    return Py_FinalizeEx();
}
