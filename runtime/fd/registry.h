/* One loop's registrations with its epoll, and the waking of their waiters. */
#ifndef FD_REGISTRY_H
#define FD_REGISTRY_H

#include "fd/fd.h"

/* A watcher that is the first to be woken by an event finds it this far up in its waiter's data. */
enum { REGISTRY_HEARD_SHIFT = 16 };

/* Makes sure that the loop hears of `events` on `fd`. False if that is not sure: the file is not
 * pollable, or descriptors or memory have run out. Then try again within REGISTRY_RETRY_INTERVAL.
 */
#define REGISTRY_RETRY_INTERVAL (5 * MILLISECOND)
bool registry_arm(env_t *env, int fd, struct fd_entry *entry, uint32_t events);

/* Opens the loop's descriptors now, rather than at its first wait for one. Returns false if there
 * are too few. */
bool registry_open(env_t *env);

/* The loop's signalfd, which has an event whenever a blocked signal arrives; or -1 if no descriptor
 * is left. Nobody reads it. */
int registry_signal_fd(env_t *env);

/* Call before closing `fd`. */
void registry_drop(env_t *env, int fd);

/* After a short read of a TCP socket, the next would say EAGAIN until an event arrives. */
void registry_note_drained(env_t *env, int fd, const struct fd_entry *entry);
bool registry_is_drained(env_t *env, int fd, const struct fd_entry *entry);

/* True if the loop watches `fd` for reading, and has heard of no error, hang-up or shutdown. */
bool registry_is_quiet(env_t *env, int fd, const struct fd_entry *entry);

/* Wakes the oldest waiter in a queue among those parked on `home`. */
void registry_pass_turn(env_t *home, struct fd_entry *entry, enum fd_queue queue);

/* In the child of a fork: no loop may go on using its parent's epoll. */
void registry_after_fork(env_t *survivor);

#endif
