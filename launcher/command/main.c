/* The corun command: execs a program, with the preload library if that can serve it. */
#include "base/log.h"
#include "co_routine.h"
#include "launcher/command/environment.h"
#include "launcher/command/list.h"
#include "launcher/command/machine.h"
#include "launcher/command/program.h"
#include "launcher/command/status.h"
#include "launcher/libc/filters.h"

#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_JOBS = 1024 };

static const char help[] =
    "Usage: corun [-j N] [--stats] [--log FILE] [--no-inherit] [--] PROGRAM [ARGS...]\n"
    "   or: corun --list PID [--json]\n"
    "Run an unmodified program with each of its threads as a coroutine.\n"
    "\n"
    "  -j, --jobs=N   share N kernel threads among the waiting threads, 1 to 1024\n"
    "                 (default: start with one, and add more while they are busy)\n"
    "      --stats    as each process that made threads ends, print its pid, threads\n"
    "                 made, peak, switches and traps\n"
    "      --log=FILE append corun's messages to FILE (default: standard error, or\n"
    "                 syslog once PROGRAM has closed or redirected that)\n"
    "      --no-inherit\n"
    "                 leave alone the programs that PROGRAM executes\n"
    "      --list=PID print the threads, tasks and loops of a running process\n"
    "      --json     with --list, print JSON\n"
    "  -h, --help     print this help\n"
    "      --version  print the version\n"
    "\n"
    "PROGRAM replaces corun, so the process id, signals and exit status are its own.\n"
    "One that corun cannot serve runs on kernel threads, after a line that says why.\n"
    "The status is 125 for bad usage or a failure of corun itself, 126 if\n"
    "PROGRAM cannot be run, and 127 if it is not found.\n";

[[noreturn]] static void print_and_exit(const char *text)
{
    if (fputs(text, stdout) == EOF || fflush(stdout) == EOF)
        err(STATUS_FAILED, "cannot write to standard output");
    exit(EXIT_SUCCESS);
}

[[noreturn]] static void point_to_help(void)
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

/* Creates the file. The result is absolute, since the program may change its directory. */
static const char *parse_log(const char *name)
{
    static char path[PATH_MAX];
    char folder[PATH_MAX] = "";
    int fd = open(name, LOG_OPEN_FLAGS, LOG_OPEN_MODE);
    if (fd < 0 || close(fd) || (*name != '/' && !getcwd(folder, sizeof folder)))
        err(STATUS_FAILED, "cannot log to %s", name);
    if (snprintf(path, sizeof path, "%s%s%s", folder, *folder ? "/" : "", name) >= PATH_MAX)
        errx(STATUS_FAILED, "cannot log to %s: its full path is too long", name);
    return path;
}

/* Says it in the log file if there is one, and else on standard error. */
static void say_native(const char *program, const char *obstacle, const char *log)
{
    int fd = log ? open(log, LOG_OPEN_FLAGS, LOG_OPEN_MODE) : -1;
    dprintf(fd < 0 ? STDERR_FILENO : fd, "corun: %s runs on kernel threads: %s\n", program,
            obstacle);
}

/* Returns the program's own argument vector. */
static char **parse_options(int argc, char **argv, struct settings *settings)
{
    static const struct option options[] = {
        {"jobs", required_argument, NULL, 'j'},
        {"stats", no_argument, NULL, 's'},
        {"log", required_argument, NULL, 'L'},
        {"no-inherit", no_argument, NULL, 'n'},
        {"list", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'J'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {NULL, 0, NULL, 0},
    };
    const char *listed = NULL;
    bool json = false;
    for (int option; (option = getopt_long(argc, argv, "+j:h", options, NULL)) != -1;) {
        switch (option) {
        case 'j':
            settings->jobs = parse_jobs(optarg);
            break;
        case 's':
            settings->stats = true;
            break;
        case 'L':
            settings->log = parse_log(optarg);
            break;
        case 'n':
            settings->no_inherit = true;
            break;
        case 'p':
            listed = optarg;
            break;
        case 'J':
            json = true;
            break;
        case 'h':
            print_and_exit(help);
        case 'v':
            print_and_exit("corun " CORUN_VERSION "\n");
        default:
            point_to_help();
        }
    }
    if (listed && optind == argc)
        list_and_exit(listed, json);
    if (listed || json) {
        warnx(listed ? "--list runs no program" : "--json needs --list");
        point_to_help();
    }
    if (optind >= argc) {
        warnx("no program to run");
        point_to_help();
    }
    return argv + optind;
}

static const char *obstacle_find(const char *path)
{
    long filters = filters_count(syscall);
    if (filters < 0)
        return "/proc is not mounted";
    const char *obstacle = machine_obstacle(machine_probe(filters > 0));
    return obstacle ? obstacle : program_obstacle(path);
}

int main(int argc, char **argv)
{
    struct settings settings = {0};
    char **command = parse_options(argc, argv, &settings);
    const char *path = program_find(command[0]);

    const char *obstacle = obstacle_find(path);
    if (obstacle)
        say_native(command[0], obstacle, settings.log);
    else
        environment_prepare(settings);
    program_exec(path, command);
}
