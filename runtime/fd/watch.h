/* One loop's registrations with its epoll, and the waking of their waiters. */
#ifndef FD_WATCH_H
#define FD_WATCH_H

#include "fd/fd.h"

/* A watcher that is the first to be woken by an event finds it this far up in its waiter's data. */
enum { WATCH_HEARD_SHIFT = 16 };

/* Makes sure that the loop hears of `events` on `fd`. False if that is not sure: the file is not
 * pollable, or descriptors or memory have run out. Then try again within WATCH_RETRY_INTERVAL. */
#define WATCH_RETRY_INTERVAL (5 * MILLISECOND)
bool watch_arm(env_t *env, int fd, struct fd_entry *entry, uint32_t events);

/* Opens the loop's descriptors now, rather than at its first wait for one. Returns false if there
 * are too few. */
bool watch_open(env_t *env);

/* The loop's signalfd, which has an event whenever a blocked signal arrives; or -1 if no descriptor
 * is left. Nobody reads it. */
int watch_signal_fd(env_t *env);

/* Call before closing `fd`. */
void watch_drop(env_t *env, int fd);

/* After a short read of a TCP socket, the next would say EAGAIN until an event arrives. */
void watch_note_drained(env_t *env, int fd, const struct fd_entry *entry);
bool watch_is_drained(env_t *env, int fd, const struct fd_entry *entry);

/* True if the loop watches `fd` for reading, and has heard of no error, hang-up or shutdown. */
bool watch_is_quiet(env_t *env, int fd, const struct fd_entry *entry);

/* Wakes the oldest waiter in a queue among those parked on `home`. */
void watch_pass_turn(env_t *home, struct fd_entry *entry, enum fd_queue queue);

/* In the child of a fork: no loop may go on using its parent's epoll. */
void watch_after_fork(env_t *survivor);

#endif
