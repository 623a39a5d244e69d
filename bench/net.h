/* Loopback TCP for the servers and the load generator. */
#ifndef BENCH_NET_H
#define BENCH_NET_H

#include <stddef.h>
#include <sys/types.h>

/* What an echo server asks for in one read. */
enum { ECHO_BUFFER = 64 * 1024 };

/* Both give blocking sockets with TCP_NODELAY, which accepted ones inherit. */
int net_listen(int port);
int net_connect(int port);

/* Sends back what one recv with these flags gives. Returns its result, or 0 if the send fails. */
ssize_t net_echo_once(int fd, char buffer[ECHO_BUFFER], int flags);

/* epoll_ctl, with the descriptor or an index as the event's data. */
void net_watch(int epoll, int operation, int fd, unsigned events, unsigned data);

#endif
