/* The corun command: checks that a program can be served, then execs it with the preload library.
 */
#include "co_routine.h"
#include "launcher/command/environment.h"
#include "launcher/command/machine.h"
#include "launcher/command/program.h"
#include "launcher/command/status.h"

#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_JOBS = 1024 };

static const char help[] =
    "Usage: corun [-j N] [--stats] [--] PROGRAM [ARGS...]\n"
    "Run an unmodified program with each of its threads as a coroutine.\n"
    "\n"
    "  -j, --jobs=N   spread the threads over N kernel threads, 1 to 1024 (default 1)\n"
    "      --stats    at exit, print threads made, peak, switches and traps on stderr\n"
    "  -h, --help     print this help\n"
    "      --version  print the version\n"
    "\n"
    "PROGRAM replaces corun, so the process id, signals and exit status are its own.\n"
    "Otherwise the status is 125 for bad usage or a failure of corun itself, 126 if\n"
    "PROGRAM cannot be run on coroutines, and 127 if it is not found.\n";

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

int main(int argc, char **argv)
{
    struct settings settings = {0};
    char **command = parse_options(argc, argv, &settings);
    const char *path = program_find(command[0]);

    const char *obstacle = machine_obstacle(machine_probe());
    if (obstacle)
        errx(STATUS_REFUSED, "cannot run here: %s", obstacle);
    program_check(path);

    environment_prepare(settings);
    program_exec(path, command);
}
