/* Waiting for child processes. */
#include "test/differential/scenario.h"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { WAITS = 7 };

static pid_t wait_as(int way, pid_t child, int *status)
{
    struct rusage usage = {0};
    siginfo_t info = {0};
    switch (way) {
    case 0:
        return waitpid(child, status, 0);
    case 1:
        return waitpid(-1, status, 0);
    case 2:
        return waitpid(0, status, 0);
    case 3:
        return wait(status);
    case 4:
    case 5:
        child = way == 4 ? wait3(status, 0, &usage) : wait4(child, status, 0, &usage);
        EXPECT(child < 0 || usage.ru_maxrss > 0);
        return child;
    default:
        if (waitid(P_PID, child, &info, WEXITED) != 0)
            return -1;
        *status = W_EXITCODE(info.si_status, 0);
        return info.si_pid;
    }
}

SCENARIO_LOOP(wait_parks_until_the_child_exits, WAITS)
{
    held_child_t child = child_hold(NULL, 0);
    int status = -1;
    EXPECT_EQ(waitpid(child.pid, &status, WNOHANG), 0);
    cue_write(child.release, "x");
    EXPECT_EQ(PARKS(wait_as(variant, child.pid, &status)), child.pid);
    EXPECT_EQ(status, W_EXITCODE(HELD_STATUS, 0));
    EXPECT_FAILS(wait_as(variant, child.pid, &status), ECHILD);
}

static pid_t target;

static void signal_target(int number)
{
    EXPECT_OK(kill(target, number));
}

SCENARIO(wait_reports_stops_continues_and_kills)
{
    int status = -1;
    target = child_hold(NULL, 0).pid;
    cue(signal_target, SIGSTOP);
    EXPECT_EQ(PARKS(waitpid(target, &status, WUNTRACED)), target);
    EXPECT(WIFSTOPPED(status));
    cue(signal_target, SIGCONT);
    EXPECT_EQ(PARKS(waitpid(target, &status, WCONTINUED)), target);
    EXPECT(WIFCONTINUED(status));
    cue(signal_target, SIGKILL);
    EXPECT_EQ(PARKS(waitpid(target, &status, 0)), target);
    EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

SCENARIO(waitid_can_leave_the_child_unreaped)
{
    held_child_t child = child_hold(NULL, 0);
    siginfo_t info;
    cue_write(child.release, "x");
    EXPECT_OK(PARKS(waitid(P_ALL, 0, &info, WEXITED | WNOWAIT)));
    EXPECT(info.si_pid == child.pid && info.si_code == CLD_EXITED);
    EXPECT_EQ(waitpid(child.pid, NULL, WNOHANG), child.pid);
}

SCENARIO(wait_fails_once_an_ignored_child_is_gone)
{
    signal(SIGCHLD, SIG_IGN);
    cue_write(child_hold(NULL, 0).release, "x");
    EXPECT_FAILS(PARKS(wait(NULL)), ECHILD);
}

enum { CHILDREN = 12 };
static held_child_t children[CHILDREN];

/* The children end in the opposite order to the waits, so a bounded pool would be stuck. */
static void reap_then_release_the_previous(int number)
{
    EXPECT_EQ(waitpid(children[number].pid, NULL, 0), children[number].pid);
    if (number > 0)
        send_text(children[number - 1].release, "x");
}

SCENARIO(many_actors_wait_for_their_own_children)
{
    for (int i = 0; i < CHILDREN; i++)
        children[i] = child_hold(NULL, 0);
    cue_write(children[CHILDREN - 1].release, "x");
    PARKS((actors_run(CHILDREN, reap_then_release_the_previous), 0));
}

/* Makes standard input a pipe that children inherit, and returns its other end. */
static int feed_children(void)
{
    link_t link = link_open(PIPE);
    EXPECT_EQ(dup2(link.in, STDIN_FILENO), STDIN_FILENO);
    return link.out;
}

SCENARIO(system_parks_until_the_command_ends)
{
    char command[] = "read status; exit $status";
    count_signal(SIGINT);
    cue_write(feed_children(), "3\n");
    EXPECT_EQ(PARKS(system(command)), W_EXITCODE(3, 0));
    EXPECT_EQ(system("kill -TERM $$"), W_EXITCODE(0, SIGTERM));
    EXPECT(system(NULL));
    EXPECT_OK(raise(SIGINT));
    EXPECT_EQ(signals_handled, 1);
}

SCENARIO(popen_parks_in_reads_and_in_pclose)
{
    char line[16];
    int feed = feed_children();
    FILE *output = popen("read line; echo $line; read status; exit $status", "r");
    EXPECT(output);
    cue_write(feed, "hello\n");
    EXPECT(PARKS(fgets(line, sizeof line, output)));
    EXPECT_TEXT(line, "hello\n");
    cue_write(feed, "4\n");
    EXPECT_EQ(PARKS(pclose(output)), W_EXITCODE(4, 0));
}

SCENARIO(popen_parks_in_writes)
{
    link_t link = link_open(PIPE);
    int saved = MUST(dup(STDOUT_FILENO));
    MUST(dup2(link.out, STDOUT_FILENO));
    FILE *input = popen("cat", "w");
    MUST(dup2(saved, STDOUT_FILENO));
    EXPECT(input);
    cue_receive_pattern(link.in, BIG);
    EXPECT(PARKS(fwrite(pattern(), 1, BIG, input) == BIG && fflush(input) == 0));
    EXPECT_OK(pclose(input));
}

SCENARIO(spawned_child_can_be_waited_for)
{
    pid_t child;
    int status = -1;
    cue_write(feed_children(), "5\n");
    char *arguments[] = {"sh", "-c", "read status; exit $status", NULL};
    EXPECT_OK(posix_spawnp(&child, "sh", NULL, NULL, arguments, environ));
    EXPECT_EQ(PARKS(waitpid(child, &status, 0)), child);
    EXPECT_EQ(status, W_EXITCODE(5, 0));
}

static link_t inherited;

static void read_inherited(int number)
{
    (void)number;
    cue_write(inherited.out, "x");
    EXPECT_EQ(PARKS(read(inherited.in, &(char){0}, 1)), 1);
}

SCENARIO(inherited_descriptor_parks_in_the_child_and_still_in_the_parent)
{
    inherited = link_open(TCP);
    read_inherited(0);
    child_join(child_start(read_inherited, 0));
    read_inherited(0);
}
