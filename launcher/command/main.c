/* The corun command: execs a program, with the preload library if that can serve it. */
#include "co_routine.h"
#include "launcher/command/environment.h"
#include "launcher/command/machine.h"
#include "launcher/command/program.h"
#include "launcher/command/sandbox.h"
#include "launcher/command/status.h"
#include "launcher/libc/filters.h"

#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_JOBS = 1024 };

static const char help[] =
    "Usage: corun [-j N] [--stats] [--] PROGRAM [ARGS...]\n"
    "Run an unmodified program with each of its threads as a coroutine.\n"
    "\n"
    "  -j, --jobs=N   share N kernel threads among the waiting threads, 1 to 1024\n"
    "                 (default: start with one, and add more while they are busy)\n"
    "      --stats    at exit, print threads made, peak, switches and traps on stderr\n"
    "  -h, --help     print this help\n"
    "      --version  print the version\n"
    "\n"
    "PROGRAM replaces corun, so the process id, signals and exit status are its own.\n"
    "One that corun cannot serve runs on kernel threads, after a line that says why.\n"
    "The status is 125 for bad usage or a failure of corun itself, 126 if\n"
    "PROGRAM cannot be run, and 127 if it is not found.\n";

static _Noreturn void print_and_exit(const char *text)
{
    if (fputs(text, stdout) == EOF || fflush(stdout) == EOF)
        err(STATUS_FAILED, "cannot write to standard output");
    exit(EXIT_SUCCESS);
}

static _Noreturn void point_to_help(void)
{
    fputs("Try 'corun --help'.\n", stderr);
    exit(STATUS_FAILED);
}

static int parse_jobs(const char *text)
{
    char *end;
    long jobs = strtol(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || jobs < 1 || jobs > MAX_JOBS)
        errx(STATUS_FAILED, "-j needs a number from 1 to %d, not '%s'", MAX_JOBS, text);
    return (int)jobs;
}

/* Returns the program's own argument vector. */
static char **parse_options(int argc, char **argv, struct settings *settings)
{
    static const struct option options[] = {
        {"jobs", required_argument, NULL, 'j'},
        {"stats", no_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {NULL, 0, NULL, 0},
    };
    for (int option; (option = getopt_long(argc, argv, "+j:h", options, NULL)) != -1;) {
        switch (option) {
        case 'j':
            settings->jobs = parse_jobs(optarg);
            break;
        case 's':
            settings->stats = true;
            break;
        case 'h':
            print_and_exit(help);
        case 'v':
            print_and_exit("corun " CORUN_VERSION "\n");
        default:
            point_to_help();
        }
    }
    if (optind >= argc) {
        warnx("no program to run");
        point_to_help();
    }
    return argv + optind;
}

/* The sandbox comes first, since the other checks make calls that it may forbid. */
static const char *obstacle_find(const char *path, long filters)
{
    if (filters < 0)
        return "/proc is not mounted";
    if (filters && !sandbox_allows_corun())
        return "a seccomp filter forbids calls that corun needs";
    const char *obstacle = machine_obstacle(machine_probe());
    return obstacle ? obstacle : program_obstacle(path);
}

int main(int argc, char **argv)
{
    struct settings settings = {0};
    char **command = parse_options(argc, argv, &settings);
    const char *path = program_find(command[0]);

    settings.filters = filters_count(syscall);

    const char *obstacle = obstacle_find(path, settings.filters);
    if (obstacle)
        warnx("%s runs on kernel threads: %s", command[0], obstacle);
    else
        environment_prepare(settings);
    program_exec(path, command);
}
