/* Loopback TCP for the servers and the load generator. */
#ifndef BENCH_NET_H
#define BENCH_NET_H

#include <stdbool.h>
#include <stddef.h>

/* What an echo server asks for in one read. */
enum { ECHO_BUFFER = 64 * 1024 };

/* Both give blocking sockets with TCP_NODELAY, which accepted ones inherit. */
int net_listen(int port);
int net_connect(int port);

/* One recv and one send. False once the connection is over. */
bool net_echo_once(int fd, char buffer[ECHO_BUFFER]);

/* epoll_ctl, with the descriptor or an index as the event's data. */
void net_watch(int epoll, int operation, int fd, unsigned events, unsigned data);

#endif
