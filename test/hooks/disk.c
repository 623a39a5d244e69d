/* More calls wait for a disk than there are helpers. Each scenario runs with and without a ring. */
#include "test/hooks/hooks.h"
#include "test/preload/deny.h"

#include <sys/resource.h>

enum { BLOCK = 4096, CROWD = 64, ROUNDS = 8 };
enum { WITH_RING, WITHOUT_RING, WAYS };
static int file, rounds_done;

/* The filter kills the process for any use of a ring. */
static void forbid_ring(unsigned flags)
{
    skip_unless(!is_emulated(), "seccomp");
    EXPECT_OK(give_up_new_privileges());
    EXPECT_OK(filter_call(SYS_io_uring_setup, SECCOMP_RET_KILL_PROCESS, flags));
    EXPECT_OK(filter_call(SYS_io_uring_enter, SECCOMP_RET_KILL_PROCESS, flags));
}

static void prepare(int way)
{
    file = temporary_file();
    EXPECT_EQ(write(file, pattern(), BIG), BIG);
    EXPECT_OK(fsync(file));
    skip_unless((file = reopen(file, O_RDWR | O_DIRECT)) >= 0, "O_DIRECT in /var/tmp");
    if (way == WITHOUT_RING)
        forbid_ring(0);
}

/* A copy of a shared stack is not aligned, so O_DIRECT needs a buffer elsewhere. */
static char *block_of(int number)
{
    static char blocks[CROWD][BLOCK] __attribute__((aligned(BLOCK)));
    return blocks[number];
}

static void write_sync_and_read(int number)
{
    char *block = block_of(number);
    off_t at = (off_t)number * BLOCK;
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(block, pattern() + number + round, BLOCK);
        EXPECT_EQ(pwrite(file, block, BLOCK, at), BLOCK);
        EXPECT_OK(round % 2 ? fsync(file) : fdatasync(file));
        memset(block, 0, BLOCK);
        EXPECT_EQ(pread(file, block, BLOCK, at), BLOCK);
        EXPECT(!memcmp(block, pattern() + number + round, BLOCK));
        EXPECT_EQ(pread(file, block, BLOCK, BIG), 0);
        EXPECT_FAILS(fsync(900), EBADF);
        count_add(&rounds_done, 1);
    }
}

static void run_crowd(int unused)
{
    (void)unused;
    actors_run(CROWD, write_sync_and_read);
}

static bool has_mapping(const char *name)
{
    char line[512];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    EXPECT(maps);
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, name) != NULL;
    EXPECT_OK(fclose(maps));
    return found;
}

static bool has_ring(void)
{
    return has_mapping("[io_uring]");
}

SCENARIO_LOOP(crowd_at_a_disk_reads_what_it_wrote, WAYS)
{
    prepare(variant);
    run_crowd(0);
    EXPECT_EQ(lseek(file, 0, SEEK_CUR), 0);
}

SCENARIO(ring_comes_with_a_crowd_and_goes_when_idle)
{
    bool offered = syscall(SYS_io_uring_setup, 1, NULL) < 0 && errno == EFAULT;
    skip_unless(offered && linux_is_at_least("6.7") && !prctl(PR_GET_SECCOMP), "io_uring");
    skip_unless(!has_mapping("libcorun-"), "a process without the threads library");
    prepare(WITH_RING);
    write_sync_and_read(0);
    EXPECT(!has_ring());
    run_crowd(0);
    EXPECT(has_ring());
    while (has_ring())
        EXPECT_OK(usleep(100 * 1000));
    run_crowd(0);
}

SCENARIO(filter_that_comes_later_ends_the_use_of_the_ring)
{
    prepare(WITH_RING);
    run_crowd(0);
    let_others_run();
    forbid_ring(SECCOMP_FILTER_FLAG_TSYNC);
    run_crowd(0);
}

static void read_own_file(int number)
{
    char buffer[BLOCK];
    int own = temporary_file();
    EXPECT_EQ(write(own, pattern() + number, BLOCK), BLOCK);
    EXPECT_OK(fsync(own));
    EXPECT_OK(posix_fadvise(own, 0, 0, POSIX_FADV_DONTNEED));
    EXPECT_EQ(pread(own, buffer, BLOCK, 1), BLOCK - 1);
    EXPECT(!memcmp(buffer, pattern() + number + 1, BLOCK - 1));
}

SCENARIO_LOOP(crowd_reads_uncached_files_onto_its_stacks, WAYS)
{
    prepare(variant);
    actors_run(CROWD, read_own_file);
}

static void write_past_the_limit(int number)
{
    EXPECT_FAILS(pwrite(file, block_of(number), BLOCK, BIG), EFBIG);
}

SCENARIO_LOOP(each_write_past_the_size_limit_raises_sigxfsz, WAYS)
{
    prepare(variant);
    count_signal(SIGXFSZ);
    EXPECT_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){BIG, BIG}));
    actors_run(CROWD, write_past_the_limit);
    EXPECT_EQ(signals_handled, CROWD);
}

SCENARIO_LOOP(cancelled_crowd_finishes_its_disk_calls, WAYS)
{
    actor_t crowd[CROWD];
    prepare(variant);
    for (int i = 0; i < CROWD; i++)
        crowd[i] = actor_start(write_sync_and_read, i);
    await_count(&rounds_done, 1);
    for (int i = 0; i < CROWD; i++)
        co_cancel(crowd[i]);
    for (int i = 0; i < CROWD; i++)
        actor_join(crowd[i]);
    EXPECT_EQ(rounds_done, CROWD * ROUNDS);
}

static void *read_block(void *number)
{
    co_enable_hook_sys();
    EXPECT_EQ(pread(file, block_of((int)(long)number), BLOCK, 0), BLOCK);
    return NULL;
}

SCENARIO_LOOP(released_reader_has_its_buffer_left_alone, WAYS)
{
    static const char zeros[BLOCK];
    stCoRoutine_t *crowd[CROWD];
    prepare(variant);
    for (long i = 0; i < CROWD; i++) {
        EXPECT_OK(co_create(&crowd[i], NULL, read_block, (void *)i));
        co_resume(crowd[i]);
    }
    for (int i = CROWD; i--;) {
        co_release(crowd[i]);
        memset(block_of(i), 0, BLOCK);
    }
    let_others_run();
    for (int i = 0; i < CROWD; i++)
        EXPECT(!memcmp(block_of(i), zeros, BLOCK));
}

static void run_crowd_on_a_new_file(int way)
{
    EXPECT(!has_ring());
    prepare(way);
    run_crowd(0);
}

SCENARIO(child_of_a_crowd_at_a_disk_has_no_part_in_its_ring)
{
    skip_unless(!is_emulated(), "a real kernel");
    prepare(WITH_RING);
    actor_t crowd = actor_start(run_crowd, 0);
    await_count(&rounds_done, 1);
    child_join(child_start(run_crowd_on_a_new_file, WITH_RING));
    actor_join(crowd);
}
