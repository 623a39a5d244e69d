/* flock, fcntl and lockf locks. */
#include "test/differential/support/file_locks.h"
#include "test/differential/scenario.h"

#include <sys/file.h>

static int file, spelling, holders;

SCENARIO_LOOP(file_lock_waits_for_another_process, FILE_LOCKS)
{
    expect_case(file_lock_names[variant], "");
    file = temporary_file();
    held_child_t holder = child_hold_lock(variant, file);
    EXPECT_FAILS(variant ? lockf(file, F_TLOCK, 0) : flock(file, LOCK_EX | LOCK_NB), EAGAIN);
    cue_write(holder.release, "x");
    EXPECT_OK(PARKS(lock_file_as(variant, file)));
    EXPECT(file_is_locked(variant, file));
    EXPECT_FAILS(lock_file_as(variant, 900), EBADF);
}

static void sync_under_lock(int number)
{
    (void)number;
    int own = MUST(reopen(file, O_RDWR));
    EXPECT_OK(lock_file_as(spelling, own));
    EXPECT_EQ(count_add(&holders, 1), 1);
    let_others_run();
    EXPECT_OK(fsync(own));
    count_add(&holders, -1);
    EXPECT_OK(close(own));
}

/* There are more waiters than helper threads, and the holder needs one. */
SCENARIO_LOOP(holder_can_fsync_while_many_wait_for_its_lock, 2)
{
    file = temporary_file();
    spelling = variant;
    actors_run(20, sync_under_lock);
}

static void unlock(int fd)
{
    EXPECT_OK(flock(fd, LOCK_UN));
}

SCENARIO(shared_file_locks_wait_only_for_an_exclusive_one)
{
    file = temporary_file();
    int first = MUST(reopen(file, O_RDWR)), second = MUST(reopen(file, O_RDWR));
    EXPECT_OK(flock(file, LOCK_EX));
    cue(unlock, file);
    EXPECT_OK(PARKS(flock(first, LOCK_SH)));
    EXPECT_OK(flock(second, LOCK_SH));
    cue(unlock, first);
    cue(unlock, second);
    EXPECT_OK(PARKS(flock(file, LOCK_EX)));
}
