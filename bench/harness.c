#include "bench/harness.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { MAX_CASES = 64, MAX_SIZES = 8 };

static struct bench_case {
    const char *name;
    const char *sizes;
    void (*run)(const long *);
} cases[MAX_CASES];
static int case_count;

char **bench_command;

void bench_add(const char *name, const char *sizes, void (*run)(const long *))
{
    REQUIRE(case_count < MAX_CASES);
    cases[case_count++] = (struct bench_case){name, sizes, run};
}

void bench_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: not true: %s (last errno: %s)\n", file, line, condition,
            strerror(errno));
    _Exit(1);
}

void bench_print(const char *name, double value)
{
    printf("%s=%.3f\n", name, value);
}

int64_t bench_duration(void)
{
    const char *seconds = getenv("BENCH_SECONDS");
    int64_t duration = (seconds ? strtod(seconds, NULL) : 0.15) * SECOND;
    REQUIRE(duration > 0);
    return duration;
}

int64_t bench_clock(clockid_t clock)
{
    struct timespec now;
    REQUIRE(clock_gettime(clock, &now) == 0);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static int64_t time_step(void (*step)(long), long rounds)
{
    int64_t start = bench_clock(CLOCK_MONOTONIC);
    step(rounds);
    return bench_clock(CLOCK_MONOTONIC) - start;
}

/* timeRounds in peers/main.go follows the same steps. */
void bench_time(void (*step)(long rounds), long operations)
{
    int64_t duration = bench_duration();
    long rounds = 1;
    int64_t elapsed;
    /* The first step may take page faults, and would make the measurement far too short. */
    step(1);
    while ((elapsed = time_step(step, rounds)) < duration / 8)
        rounds *= 2;
    rounds = rounds * duration / elapsed + 1;

    int64_t cpu = bench_clock(CLOCK_PROCESS_CPUTIME_ID);
    elapsed = time_step(step, rounds);
    cpu = bench_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu;
    bench_print("ns", (double)elapsed / rounds / operations);
    bench_print("cpu_ns", (double)cpu / rounds / operations);
}

void *bench_array(long count, size_t size)
{
    void *array = malloc(count * size);
    REQUIRE(array);
    /* The compiler would turn malloc and memset into calloc, which touches no page. */
    explicit_bzero(array, count * size);
    return array;
}

long bench_proc_value(const char *path, const char *key)
{
    FILE *file = fopen(path, "r");
    REQUIRE(file);
    char line[256];
    do
        REQUIRE(fgets(line, sizeof line, file));
    while (strncmp(line, key, strlen(key)) != 0);
    fclose(file);
    return strtol(line + strlen(key), NULL, 10);
}

long bench_resident_bytes(void)
{
    /* Unlike statm, this walks the page tables and so is exact. */
    return bench_proc_value("/proc/self/smaps_rollup", "Rss:") * 1024;
}

static int compare_samples(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

int64_t bench_quantile(int64_t *samples, long count, double share)
{
    REQUIRE(count > 0);
    qsort(samples, count, sizeof *samples, compare_samples);
    return samples[(long)(share * (count - 1))];
}

static int count_words(const char *text)
{
    int count = *text != '\0';
    for (; *text; text++)
        count += *text == ' ';
    return count;
}

/* The number of sizes, or -1 if they are not all numbers. */
static int parse_sizes(char **words, long *size)
{
    int count = 0;
    for (; *words && strcmp(*words, "--") != 0; words++) {
        char *end;
        long value = strtol(*words, &end, 10);
        if (count == MAX_SIZES || end == *words || *end || value < 0)
            return -1;
        size[count++] = value;
    }
    bench_command = *words ? words + 1 : NULL;
    return count;
}

static void allow_all_descriptors(void)
{
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

int main(int argc, char **argv)
{
    long size[MAX_SIZES];
    int size_count = argc > 1 ? parse_sizes(argv + 2, size) : -1;
    for (int i = 0; i < case_count; i++) {
        if (size_count != count_words(cases[i].sizes) || strcmp(argv[1], cases[i].name) != 0)
            continue;
        allow_all_descriptors();
        signal(SIGPIPE, SIG_IGN);
        cases[i].run(size);
        return 0;
    }
    fprintf(stderr, "Usage: %s CASE SIZE...\n", argv[0]);
    for (int i = 0; i < case_count; i++)
        fprintf(stderr, "  %s %s\n", cases[i].name, cases[i].sizes);
    return 2;
}
