/* Every name that libc has for one job, behind one signature. */
#ifndef TEST_DIFFERENTIAL_SPELLINGS_H
#define TEST_DIFFERENTIAL_SPELLINGS_H

#include <poll.h>
#include <signal.h>
#include <sys/types.h>

/* The first SOCKET_READS and SOCKET_WRITES take flags and need a socket; the rest ignore flags. */
enum { SOCKET_READS = 6, READS = 11, SOCKET_WRITES = 4, WRITES = 8 };
extern const char *const read_names[READS], *const write_names[WRITES];
ssize_t read_as(int spelling, int fd, void *buffer, size_t size, int flags);
ssize_t write_as(int spelling, int fd, const void *buffer, size_t size, int flags);

/* Waits for POLLIN or POLLOUT on one descriptor, and returns the call's count. A negative timeout
 * is none. The first MASKED_POLLS take a signal mask, which may be NULL. */
enum { PPOLL, PPOLL_CHK, PSELECT, EPOLL_PWAIT, EPOLL_PWAIT2, POLL, POLL_CHK, SELECT, EPOLL_WAIT };
enum { MASKED_POLLS = POLL, POLLS = EPOLL_WAIT + 1 };
extern const char *const poll_names[POLLS];
int poll_as(int spelling, int fd, short event, int timeout_ms, const sigset_t *mask);

/* Sleeps, and returns 0 or the error. */
enum { SLEEPS = 10 };
extern const char *const sleep_names[SLEEPS];
int sleep_as(int spelling, int ms);

#endif
