/* Kernels and files on which RWF_NOWAIT or a file's type misleads. */
#include "test/hooks/hooks.h"
#include "test/preload/deny.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* Each try gives 0, as Linux 5.10 may for data that is not cached. */
SCENARIO(file_is_read_whole_where_a_try_ends_early)
{
    skip_unless(!is_emulated(), "seccomp");
    int file = temporary_file();
    EXPECT_EQ(pwrite(file, pattern(), BIG, 0), BIG);
    MUST(personality(UNAME26));
    EXPECT_OK(give_up_new_privileges());
    EXPECT_OK(deny_call(SYS_preadv2, 0, 0));
    char bytes[4];
    EXPECT_EQ(pread(file, bytes, sizeof bytes, BIG - 2), 2);
    EXPECT(!memcmp(bytes, pattern() + BIG - 2, 2));
    receive_pattern(file, BIG);
    EXPECT_EQ(read(file, bytes, sizeof bytes), 0);
}

static void shut_input(int fd)
{
    EXPECT_OK(shutdown(fd, SHUT_RD));
}

/* `make test-gvisor` runs this where RWF_NOWAIT is ignored, and poll does not tell of a shutdown.
 */
SCENARIO(waits_that_a_sandbox_treats_differently_park)
{
    link_t pipe = link_open(PIPE), datagrams = link_open(UDP);
    int counter = MUST(eventfd(0, 0));
    char buffer[8];
    cue_write(pipe.out, "x");
    EXPECT_EQ(PARKS(read(pipe.in, buffer, sizeof buffer)), 1);
    cue_receive_pattern(pipe.in, BIG);
    EXPECT_EQ(PARKS(write(pipe.out, pattern(), BIG)), BIG);
    cue_write(counter, "8 bytes!");
    EXPECT_EQ(PARKS(read(counter, buffer, sizeof buffer)), 8);
    cue(shut_input, datagrams.in);
    EXPECT_EQ(PARKS(read(datagrams.in, buffer, sizeof buffer)), 0);
    EXPECT_EQ(read(datagrams.in, buffer, sizeof buffer), 0);
}

static char instance[64];

static int open_in_instance(const char *name, int flags)
{
    char path[96];
    snprintf(path, sizeof path, "%s/%s", instance, name);
    return MUST(open(path, flags));
}

/* A trace buffer of the test's own: its trace_pipe waits as /proc/kmsg does. */
SCENARIO_LOOP(read_of_a_regular_file_that_waits_parks, 3)
{
    snprintf(instance, sizeof instance, "/sys/kernel/tracing/instances/corun-test-%d", getpid());
    skip_unless(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
                    !mount("tracefs", "/sys/kernel/tracing", "tracefs", 0, NULL) &&
                    !mkdir(instance, 0700),
                "the right to mount tracefs");
    int marker = open_in_instance("trace_marker", O_WRONLY);
    int fd = open_in_instance("trace_pipe", O_RDONLY);
    FILE *stream = fdopen(fd, "r");
    char line[256] = "";
    cue_write(marker, "hello");
    if (variant == 2)
        EXPECT(PARKS(fgets(line, sizeof line, stream)));
    else
        MUST(PARKS(variant ? readv(fd, &(struct iovec){line, 255}, 1) : read(fd, line, 255)));
    EXPECT_OK(fclose(stream));
    close_now(marker);
    EXPECT_OK(rmdir(instance));
    EXPECT(strstr(line, "hello"));
}

/* It has a poll of its own too, but never waits. */
SCENARIO(mount_table_is_read_to_its_end_and_at_an_offset)
{
    int fd = MUST(open("/proc/self/mounts", O_RDONLY));
    char first[16], again[16];
    EXPECT_EQ(read(fd, first, sizeof first), sizeof first);
    EXPECT_EQ(pread(fd, again, sizeof again, 0), sizeof again);
    EXPECT(!memcmp(first, again, sizeof first));
    for (char rest[4096]; MUST(read(fd, rest, sizeof rest));)
        continue;
}
