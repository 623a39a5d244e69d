/* What libc and the CPU keep for each thread. */
#include "test/preload/support.h"

#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <sched.h>
#include <stdio.h>

enum { THREADS = 8, ROUNDS = 20 };

static __thread long own = -1;
static atomic_int count;

static void let_others_run(int round)
{
    if (round % 4)
        sched_yield();
    else
        sleep_ms(1);
}

THREAD(keep_own_state)
{
    static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    long index = (long)arg;
    pthread_t self = pthread_self();
    pid_t tid = gettid();
    EXPECT(own == -1 && tid != getpid());
    own = index;
    fesetround(modes[index % 4]);
    for (int round = 0; round < ROUNDS; round++) {
        errno = 1000 + (int)index;
        let_others_run(round);
        EXPECT(errno == 1000 + index && *(volatile long *)&own == index);
        EXPECT(fegetround() == modes[index % 4]);
        EXPECT(pthread_equal(pthread_self(), self) && gettid() == tid);
    }
    return NULL;
}

TEST(tls_errno_rounding_and_identity_are_per_thread)
{
    run_threads(THREADS, keep_own_state);
    EXPECT(own == -1 && fegetround() == FE_TONEAREST && gettid() == getpid());
}

THREAD(report_rounding)
{
    return (void *)(long)fegetround();
}

TEST(a_new_thread_inherits_the_rounding_mode)
{
    fesetround(FE_UPWARD);
    EXPECT((long)finish(start(report_rounding, NULL)) == FE_UPWARD);
}

static pthread_key_t key;

/* Blocks, and asks for a second round. */
static void destroy_value(void *value)
{
    sleep_ms(1);
    count++;
    if (value == &own)
        pthread_setspecific(key, &count);
}

THREAD(use_key)
{
    EXPECT(!pthread_getspecific(key) && pthread_setspecific(key, &own) == 0);
    sleep_ms(2);
    EXPECT(pthread_getspecific(key) == &own);
    return NULL;
}

TEST(key_destructors_run_before_join_returns)
{
    EXPECT(pthread_key_create(&key, destroy_value) == 0);
    run_threads(THREADS, use_key);
    EXPECT(count == 2 * THREADS);
}

THREAD(use_locale)
{
    bool wide = (long)arg % 2;
    locale_t locale = newlocale(LC_ALL_MASK, wide ? "C.UTF-8" : "C", NULL);
    EXPECT(locale && uselocale(locale) == LC_GLOBAL_LOCALE);
    for (int round = 0; round < ROUNDS; round++) {
        let_others_run(round);
        EXPECT((MB_CUR_MAX > 1) == wide);
    }
    uselocale(LC_GLOBAL_LOCALE);
    freelocale(locale);
    return NULL;
}

TEST(the_locale_is_per_thread)
{
    run_threads(THREADS, use_locale);
}

THREAD(use_plugin)
{
    void *plugin = dlopen(getenv("PLUGIN"), RTLD_LAZY);
    EXPECT(plugin);
    int (*plugin_count)(void) = (int (*)(void))dlsym(plugin, "plugin_count");
    EXPECT(plugin_count);
    for (int round = 1; round <= ROUNDS; round++) {
        EXPECT(plugin_count() == 100 + round);
        let_others_run(round);
    }
    EXPECT(dlclose(plugin) == 0);
    return NULL;
}

TEST(a_library_loaded_by_threads_has_its_own_tls_in_each)
{
    setenv("PLUGIN", program_path("plugin.so"), 1);
    run_threads(THREADS, use_plugin);
}

static FILE *stream;

THREAD(write_line_in_pieces)
{
    flockfile(stream);
    for (int round = 0; round < 4; round++) {
        fputc('a' + (int)(long)arg, stream);
        let_others_run(round);
    }
    fputc('\n', stream);
    funlockfile(stream);
    return NULL;
}

TEST(a_stdio_lock_excludes_other_threads)
{
    stream = fdopen(temporary_file(), "w+");
    EXPECT(stream);
    run_threads(THREADS, write_line_in_pieces);
    rewind(stream);
    for (char line[16]; fgets(line, sizeof line, stream); count++)
        EXPECT(strspn(line, (char[]){line[0], 0}) == 4);
    EXPECT(count == THREADS);
}
