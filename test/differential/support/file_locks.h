/* Every way to lock a whole file. */
#ifndef TEST_DIFFERENTIAL_FILE_LOCKS_H
#define TEST_DIFFERENTIAL_FILE_LOCKS_H

#include "test/differential/support/processes.h"

enum { BY_FLOCK, BY_OFD_SETLKW, BY_SETLKW, BY_FCNTL64, BY_LOCKF, BY_LOCKF64, FILE_LOCKS };
extern const char *const file_lock_names[FILE_LOCKS];

/* Waits for an exclusive lock. Returns 0 or -1. */
int lock_file_as(int spelling, int fd);

/* A child that holds the lock until it is released. */
held_child_t child_hold_lock(int spelling, int fd);

/* Whether another process is kept from taking the lock. */
int file_is_locked(int spelling, int fd);

#endif
