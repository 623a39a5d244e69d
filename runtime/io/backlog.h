/* A call may wait for room at an address: in a Unix listener's backlog, or in the queue of a
 * datagram socket that the sender is not connected to. The kernel has no event for either, so one
 * waiter for each address tries again and again, and wakes the next when it leaves. */
#ifndef IO_BACKLOG_H
#define IO_BACKLOG_H

#include "io/blocking.h"

#include <sys/socket.h>

/* Makes try(fd, arg) until it gives something other than -EAGAIN, and returns that or what
 * blocking_wait would. The caller's own first try has given -EAGAIN. */
long backlog_retry(struct blocking *blocking, const struct sockaddr *address, socklen_t length,
                   const char *what, long (*try)(int fd, void *arg), void *arg);

/* The child of a fork that keeps no coroutine calls this. */
void backlog_table_abandon(void);

#endif
