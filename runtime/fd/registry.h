/* A loop's registry holds its registrations with its epoll, and wakes their waiters. Only the
 * kernel thread that runs the loop uses it, so it has no lock. */
#ifndef FD_REGISTRY_H
#define FD_REGISTRY_H

#include "fd/fd.h"

/* The first observer that an event wakes finds the event this far up in its waiter's data. */
enum { REGISTRY_HEARD_SHIFT = 16 };

/* registry_arm makes the loop hear of `events` on `fd`. It returns false if the file is not
 * pollable, or descriptors or memory have run out; the caller then tries again within
 * REGISTRY_RETRY_INTERVAL. */
#define REGISTRY_RETRY_INTERVAL (5 * MILLISECOND)
bool registry_arm(env_t *env, int fd, struct fd_entry *entry, uint32_t events);

/* Opens the loop's descriptors now, rather than at its first wait for one. Returns false if there
 * are too few. */
bool registry_open(env_t *env);

/* Opens the loop's descriptors and `embedded_fd`, and embeds the loop. Returns false if it cannot.
 */
bool registry_embed(env_t *env);

/* Returns the loop's signalfd, or -1 if no descriptor is left. It has an event whenever a blocked
 * signal arrives, and nobody reads it. */
int registry_signal_fd(env_t *env);

/* Removes the registration of a descriptor that is about to be closed. */
void registry_drop(env_t *env, int fd);

/* While a host has this set, no registration is checked for a close that went unseen. */
extern INTERNAL bool registry_sees_every_close;

bool registry_has(env_t *env, int fd, const struct fd_entry *entry);

/* After EAGAIN, or a short read of a TCP socket, a read would say EAGAIN until an event arrives. */
void registry_note_drained(env_t *env, int fd, const struct fd_entry *entry);
bool registry_is_drained(env_t *env, int fd, const struct fd_entry *entry);

/* Returns whether `fd` is registered for reading, and the loop has heard of no error, hang-up or
 * shutdown. */
bool registry_is_quiet(env_t *env, int fd, const struct fd_entry *entry);

/* Wakes the oldest waiter in a queue among those parked on `home`. It takes the entry's lock. */
void registry_pass_turn(env_t *home, struct fd_entry *entry, enum fd_queue queue);

/* The child of a fork calls this, since no loop may go on using its parent's epoll. */
void registry_after_fork(env_t *survivor);

#endif
