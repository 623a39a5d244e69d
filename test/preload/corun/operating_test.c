/* What an operator sees of a daemon: its statistics, our messages, and what its children get. */
#include "test/preload/corun/stats.h"

#include <stdio.h>

#define DETACH "\"$PROGRAMS/detach\" "
/* A run that may write to syslog gets a /dev of its own, from the step `listen`. */
#define ISOLATED "unshare -rm "

static void need_namespaces(void)
{
    skip_unless(shell(ISOLATED "mount -t tmpfs none /dev")->status == 0, "mount namespaces");
}

static void expect_report(const struct outcome *outcome, const char *who, int threads)
{
    char text[64];
    snprintf(text, sizeof text, "pid %ld: threads made %d,", figure_after(outcome, who), threads);
    expect_outcome(outcome, 0, text);
}

TEST(each_process_that_made_threads_reports_its_own)
{
    const struct outcome *outcome = shell(CORUN "--stats " DETACH "thread fork");
    expect_report(outcome, "parent ", 2);
    expect_report(outcome, "child ", 3);
    expect_outcome(shell("echo reports=$(" CORUN "--stats sh -c '" CROWD "1; /bin/true; " CROWD
                         "1; exit' 2>&1 | grep -c 'threads made')."),
                   0, "reports=2.");
}

TEST(the_log_outlasts_a_change_of_directory_and_closed_descriptors)
{
    need_namespaces();
    const struct outcome *outcome =
        shell("echo earlier >log; " ISOLATED CORUN "--stats --log log " DETACH
              "listen close reuse chdir && cat log && test ! -s data");
    expect_outcome(outcome, 0, "earlier\ncorun: pid ");
    expect_report(outcome, "child ", 3);
    ck_assert_ptr_null(strstr(outcome->output, "syslog"));
}

TEST(the_log_outlasts_dropped_rights)
{
    skip_unless(getuid() == 0, "root");
    expect_outcome(shell(CORUN "--stats --log log " DETACH "drop 2>errors && cat log"), 0,
                   "threads made 3,");
}

TEST_LOOP(without_its_standard_error_a_daemon_reports_to_syslog, 2)
{
    need_namespaces();
    const struct outcome *outcome = shell(
        ISOLATED CORUN "--stats " DETACH "listen %s && test ! -s data", _i ? "reuse" : "close");
    char text[64];
    snprintf(text, sizeof text, "syslog <28>corun[%ld]: pid ", figure_after(outcome, "child "));
    expect_outcome(outcome, 0, text);
    expect_report(outcome, "child ", 3);
}

TEST(a_program_that_gains_rights_ignores_our_variables)
{
    skip_unless(getuid() == 0, "root");
    /* The loader preloads no path into such a program, so this one links the library. */
    const char *run = "CORUN_STATS=1 CORUN_LOG=$PWD/log CORUN_JOBS=many ./linked";
    const struct outcome *outcome =
        shell("echo 'unsigned long getauxval(unsigned long);\n"
              "int main(void) { return !getauxval(23); }' >a.c\n"
              "cc a.c -o linked -L\"$BUILT/lib\" -Wl,-rpath,\"$BUILT/lib\" -lcorun-threads\n"
              "%s; echo plain $?; rm log; chgrp 65534 linked; chmod g+s linked\n"
              "./linked || echo nosuid; %s; echo secure $? $(ls log 2>/dev/null).",
              run, run);
    skip_unless(!strstr(outcome->output, "nosuid"), "set-group-ID programs");
    expect_outcome(outcome, 0, "plain 125\nsecure 0 .");
}

static const char *const user_preloads[] = {"", "LD_PRELOAD=libm.so.6"};

TEST_LOOP(no_inherit_gives_back_the_environment, COUNT(user_preloads))
{
    expect_outcome(shell("unset LD_PRELOAD; env %s env | sort >before\n"
                         "env %s " CORUN "--no-inherit -j 2 --stats --log log env | sort >after\n"
                         "diff before after && echo same",
                         user_preloads[_i], user_preloads[_i]),
                   0, "same");
}

TEST(no_inherit_serves_the_program_but_not_what_it_executes)
{
    ck_assert_int_lt(figure_after(shell(CORUN "--no-inherit " CROWD "100"), "kernel threads "), 10);
    expect_outcome(shell(CORUN "--no-inherit sh -c '" CROWD "100'"), 0, "kernel threads 101\n");
}
