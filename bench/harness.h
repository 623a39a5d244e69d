/* What every measuring program shares. It runs as `PROGRAM CASE SIZE...`, and prints one
 * `name=value` line for each figure. BENCH_SECONDS sets how long a measurement lasts. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <stdint.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MILLISECOND 1000000L
#define SECOND 1000000000L

/* Defines a case. `sizes` names its numeric arguments, which the body finds in size[]. */
#define BENCH_CASE(name, sizes)                                                                    \
    static void case_##name(const long *size);                                                     \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        bench_add(#name, sizes, case_##name);                                                      \
    }                                                                                              \
    static void case_##name(__attribute__((unused)) const long *size)
void bench_add(const char *name, const char *sizes, void (*run)(const long *));

/* The words after `--` on the command line, or NULL. */
extern char **bench_command;

/* Ends the program unless `condition` holds: a figure for work not done is worse than none. */
#define REQUIRE(condition) ((condition) ? (void)0 : bench_fail(__FILE__, __LINE__, #condition))
__attribute__((noreturn, cold)) void bench_fail(const char *file, int line, const char *condition);

/* Calls step(rounds) with growing counts to warm up, then times one long call. Prints the elapsed
 * and CPU time of an operation as `ns` and `cpu_ns`, given the `operations` in one round. */
void bench_time(void (*step)(long rounds), long operations);

void bench_print(const char *name, double value);

/* How long to measure for, and a clock's reading, in nanoseconds. */
int64_t bench_duration(void);
int64_t bench_clock(clockid_t clock);

/* Zeroed memory that is already resident, so that using it later costs no time and no bytes. */
void *bench_array(long count, size_t size);

/* The number on the line of a /proc file that starts with `key`. */
long bench_proc_value(const char *path, const char *key);
long bench_resident_bytes(void);

/* The value below which `share` of the samples lie. Sorts them. */
int64_t bench_quantile(int64_t *samples, long count, double share);

#ifdef __cplusplus
}
#endif
#endif
