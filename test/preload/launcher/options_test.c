#include "co_routine.h"
#include "test/preload/launcher/launcher.h"

#include <stdio.h>

TEST(help_and_version)
{
    expect("corun --help 2>/dev/null", 0, "Usage: corun [-j N] [--stats] [--log FILE]");
    expect("corun --version 2>/dev/null", 0, "corun " CORUN_VERSION "\n");
    expect("corun --version >/dev/full", 125, "cannot write");
}

TEST(bad_usage_is_explained)
{
    expect("corun", 125, "no program");
    expect("corun -j 2 --", 125, "no program");
    expect("corun --fast true", 125, "--fast");
    expect("corun -j", 125, "requires an argument");
}

TEST(jobs_have_every_spelling)
{
    expect("for jobs in '' '-j 2' -j3 --jobs=4 '--jobs 1024'; do\n"
           "    corun $jobs printenv CORUN_JOBS || echo none; done | xargs",
           0, "none 2 3 4 1024\n");
}

static const char *const bad_jobs[] = {"0", "-1", "1025", "", "two", "2x", " 2", "4294967298"};

TEST_LOOP(a_senseless_count_is_an_error, COUNT(bad_jobs))
{
    char command[64];
    snprintf(command, sizeof command, "corun -j '%s' true", bad_jobs[_i]);
    expect(command, 125, "from 1 to 1024");
}

TEST(a_log_that_cannot_be_opened_is_an_error)
{
    expect("corun --log missing/log true", 125, "cannot log to missing/log: No such file");
    expect("corun --log '' true", 125, "cannot log");
}

TEST(options_end_at_the_program)
{
    expect("corun printf '[%s]' -j 0 --help '' 'a b' --", 0, "[-j][0][--help][][a b][--]");
    expect("cp /bin/echo path/--stats; corun -- --stats hello", 0, "hello");
}

TEST(the_program_replaces_the_launcher)
{
    expect("corun sh -c 'echo $$' >pid & wait; [ $! = $(cat pid) ] && echo same", 0, "same");
    expect("corun sh -c 'echo \"<$0>\"; exit 42'", 42, "<sh>");
    expect("[ \"$(corun ls /proc/self/fd)\" = \"$(ls /proc/self/fd)\" ] && echo same", 0, "same");
}
