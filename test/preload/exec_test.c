/* Starting other programs, with threads alive. */
#include "test/preload/recorder.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

static int output[2];
static char *argv[2], *no_environment[] = {NULL}, **environment;

THREAD(idle)
{
    sleep_ms(FAR_MS);
    return NULL;
}

/* Without an environment the new program runs on the bare kernel, and sees the real mask. */
static void prepare(bool keep_environment)
{
    environment = keep_environment ? environ : no_environment;
    argv[0] = program_path("signal_state");
    EXPECT(pipe(output) == 0);
    for (int number = 1; number <= SIGSYS; number++)
        signal(number, SIG_DFL);
    signal(SIGHUP, SIG_IGN);
    handle(SIGUSR2, record, 0);
    sigset_t blocked = set_of(SIGINT);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    start(idle, NULL);
}

static void expect_report(pid_t child)
{
    char expected[64], report[64] = "";
    snprintf(expected, sizeof expected, "%d %x %x\n", (int)child, 1U << SIGINT | 1U << SIGUSR1,
             1U << SIGHUP);
    EXPECT(finish_child(child) == 0 && read(output[0], report, sizeof report - 1) > 0);
    ck_assert_str_eq(report, expected);
}

THREAD(exec_reporter)
{
    mask(SIG_BLOCK, SIGUSR1);
    dup2(output[1], STDOUT_FILENO);
    execve(argv[0], argv, environment);
    _exit(127);
}

static void exec_from_a_thread(void)
{
    start(idle, NULL);
    EXPECT(fsync(temporary_file()) == 0);
    finish(start(exec_reporter, NULL));
}

TEST_LOOP(exec_from_a_thread_keeps_the_pid_its_mask_and_ignored_signals, 2)
{
    prepare(_i);
    expect_report(start_child(exec_from_a_thread));
}

THREAD(vfork_reporter)
{
    static volatile bool child_ran;
    /* NOLINTBEGIN(clang-analyzer-unix.Vfork): Linux defines what the child does here. */
    pid_t child = vfork();
    if (child == 0) {
        child_ran = true;
        signal(SIGUSR2, SIG_DFL);
        exec_reporter(NULL);
    }
    /* NOLINTEND(clang-analyzer-unix.Vfork) */
    EXPECT(child_ran && !is_blocked(SIGUSR1));
    expect_report(child);
    EXPECT(raise(SIGUSR2) == 0 && recorded.count == 1);
    return NULL;
}

TEST_LOOP(a_vfork_child_shares_memory_but_not_signal_state, 2)
{
    prepare(_i);
    finish(start(vfork_reporter, NULL));
}

THREAD(spawn_reporter)
{
    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);
    mask(SIG_BLOCK, SIGUSR1);
    EXPECT(posix_spawn(&child, "/absent", &actions, NULL, argv, environment) == ENOENT);
    EXPECT(posix_spawn(&child, argv[0], &actions, NULL, argv, environment) == 0);
    expect_report(child);
    EXPECT(raise(SIGUSR2) == 0 && recorded.count == 1);
    return NULL;
}

TEST_LOOP(posix_spawn_reports_errors_and_leaves_the_parent_as_it_was, 2)
{
    prepare(_i);
    finish(start(spawn_reporter, NULL));
}

THREAD(fail_to_exec)
{
    EXPECT_ERROR(execve("/absent", argv, environment), ENOENT);
    sleep_ms(1);
    EXPECT(is_blocked(SIGINT) && raise(SIGUSR2) == 0 && recorded.count == 1);
    return NULL;
}

TEST(a_failed_exec_changes_nothing)
{
    prepare(true);
    finish(start(fail_to_exec, NULL));
}

THREAD(run_shell_until_input)
{
    return (void *)(long)system("read status; exit $status");
}

TEST(system_holds_up_only_its_caller)
{
    EXPECT(pipe(output) == 0 && dup2(output[0], STDIN_FILENO) == STDIN_FILENO);
    pthread_t thread = start(run_shell_until_input, NULL);
    sleep_ms(SETTLE_MS);
    EXPECT(write(output[1], "5\n", 2) == 2);
    int status = (int)(long)finish(thread);
    EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == 5);
}
