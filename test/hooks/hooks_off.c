/* With hooks off a call is libc's: it never parks, and sees no flag that the library has set. */
#include "test/hooks/hooks.h"
#include "test/hooks/waits.h"

#include <spawn.h>
#include <sys/wait.h>

static int listener;

static void expect_to_hold_the_thread(int (*call)(int), int number)
{
    co_disable_hook_sys();
    witness_start();
    EXPECT_OK(call(number));
    EXPECT(!witness_finish());
    co_enable_hook_sys();
}

/* The hooked wait comes first, to leave behind whatever it does to the descriptor. */
SCENARIO_LOOP(wait_with_hooks_off_holds_the_thread, WAITS)
{
    wait_prepare(variant);
    EXPECT_OK(co_set_deadline(co_now() + CO_MSEC(1), NULL));
    EXPECT_EQ(wait_call(variant), ETIMEDOUT);
    EXPECT_OK(co_set_deadline(CO_FOREVER, NULL));
    pthread_t thread = thread_start(wait_satisfy, variant);
    expect_to_hold_the_thread(wait_call, variant);
    thread_join(thread);
}

static int sleep_briefly(int spelling)
{
    return sleep_as(spelling, 2) || sched_yield();
}

SCENARIO(sleep_with_hooks_off_holds_the_thread)
{
    for (int spelling = 0; spelling < SLEEPS; spelling++)
        expect_to_hold_the_thread(sleep_briefly, spelling);
}

SCENARIO(cached_file_io_does_not_park)
{
    int file = temporary_file();
    char buffer[100];
    EXPECT_EQ(write(file, pattern(), sizeof buffer), sizeof buffer);
    witness_start();
    EXPECT_EQ(pread(file, buffer, sizeof buffer, 0), sizeof buffer);
    EXPECT_EQ(pwrite(file, buffer, sizeof buffer, 0), sizeof buffer);
    EXPECT_EQ(read(file, buffer, sizeof buffer), 0);
    EXPECT(!witness_finish());
}

static void connect_once(int to)
{
    connected_socket(to);
}

static void expect_accept_to_park(void)
{
    cue(connect_once, listener);
    MUST(PARKS(accept(listener, NULL, NULL)));
}

static void use_new_listener(void)
{
    listener = listening_socket(AF_INET, 4);
    expect_accept_to_park();
}

static void accept_as_libc(int fd)
{
    EXPECT_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    set_timeout(fd, SO_RCVTIMEO, SHORT_MS);
    int64_t start = now_ns();
    EXPECT_FAILS(accept(fd, NULL, NULL), EAGAIN);
    EXPECT_GE(now_ns() - start, CO_MSEC(SHORT_MS - 10));
}

SCENARIO(plain_thread_sees_a_used_listener_as_blocking)
{
    use_new_listener();
    thread_join(thread_start(accept_as_libc, listener));
}

SCENARIO(setting_other_flags_does_not_make_accept_hold_the_thread)
{
    use_new_listener();
    co_disable_hook_sys();
    EXPECT_OK(fcntl(listener, F_SETFL, MUST(fcntl(listener, F_GETFL)) | O_APPEND));
    co_enable_hook_sys();
    expect_accept_to_park();
}

enum { EXECS = 8, LAUNCHES = EXECS + 4 };
static char *arguments[] = {"sh", "-c", NULL, NULL};

static void exec_as(int way)
{
    if (way == 0)
        execve("/bin/sh", arguments, environ);
    else if (way == 1)
        execv("/bin/sh", arguments);
    else if (way == 2)
        execvp("sh", arguments);
    else if (way == 3)
        execl("/bin/sh", "sh", "-c", arguments[2], NULL);
    else if (way == 4)
        execlp("sh", "sh", "-c", arguments[2], NULL);
    else if (way == 5)
        execle("/bin/sh", "sh", "-c", arguments[2], NULL, environ);
    else if (way == 6)
        execvpe("sh", arguments, environ);
    else
        fexecve(open("/bin/sh", O_RDONLY), arguments, environ);
    FAIL("exec failed");
}

/* Runs a shell command, which must succeed. */
static void launch_as(int way, char *command)
{
    pid_t child;
    arguments[2] = command;
    if (way < EXECS) {
        child_join(child_start(exec_as, way));
    } else if (way == EXECS) {
        EXPECT_OK(system(command));
    } else if (way == EXECS + 1) {
        EXPECT_OK(pclose(popen(command, "r")));
    } else {
        EXPECT_OK((way % 2 ? posix_spawn : posix_spawnp)(&child, "/bin/sh", NULL, NULL, arguments,
                                                         environ));
        child_join(child);
    }
}

SCENARIO_LOOP(program_run_later_inherits_a_blocking_listener, LAUNCHES)
{
    static char command[160];
    use_new_listener();
    snprintf(command, sizeof command,
             "flags=$(sed -n 's/^flags:.//p' /proc/self/fdinfo/%d) && exit $(((flags & %d) != 0))",
             listener, O_NONBLOCK);
    launch_as(variant, command);
    expect_accept_to_park();
}

SCENARIO(program_run_later_inherits_none_of_our_descriptors)
{
    use_new_listener();
    EXPECT_OK(fsync(temporary_file()));
    launch_as(0, "! ls -l /proc/self/fd/ | grep -E 'anon_inode:.(eventpoll|eventfd|timerfd)'");
}

static link_t made_earlier;

static void read_made_earlier(int number)
{
    (void)number;
    EXPECT_FAILS(PARKS_UNTIL_SOCKET_TIMEOUT(read(made_earlier.in, &(char){0}, 1)), EAGAIN);
}

TEST(socket_made_before_any_coroutine_parks_and_keeps_its_timeout)
{
    made_earlier = link_open(TCP);
    set_timeout(made_earlier.in, SO_RCVTIMEO, SHORT_MS);
    stage_play(0, read_made_earlier, 0);
}
