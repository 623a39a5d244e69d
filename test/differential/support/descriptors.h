/* Descriptors of each kind to test with. Sockets stay on loopback, and files have no name. */
#ifndef TEST_DIFFERENTIAL_DESCRIPTORS_H
#define TEST_DIFFERENTIAL_DESCRIPTORS_H

#include <stddef.h>
#include <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif

/* libc's own syscall(), past the library's hook of that name. */
extern long (*unseen_syscall)(long number, ...);

/* What is written to `out` can be read from `in`. Sockets work both ways. */
typedef struct {
    int in, out;
} link_t;

/* Ordered so that a loop can cover the stream sockets, the streams that end, or all streams. */
enum { TCP, UNIX_STREAM, PIPE, FIFO, PTY_INPUT, PTY_OUTPUT, UDP, UNIX_DGRAM, UNIX_PACKET, KINDS };
enum { STREAM_SOCKETS = PIPE, ENDING_STREAMS = PTY_INPUT, STREAMS = UDP };
extern const char *const kind_names[KINDS];
#define KIND_IS_SOCKET(kind) ((kind) < STREAM_SOCKETS || (kind) >= STREAMS)

link_t link_open(int kind);
void link_close(link_t link);

/* Both must succeed. */
void close_now(int fd);
void shut_output(int fd);

typedef struct {
    struct sockaddr_storage storage;
    socklen_t length;
} address_t;

/* AF_INET or AF_UNIX sockets at an address that the kernel picks. */
int bound_socket(int family, int type);
int listening_socket(int family, int backlog);
address_t address_of(int fd);
int connect_to(int fd, int listener);
int connected_socket(int listener);

/* A listener that makes the next connect wait until one connection has been accepted. */
int full_listener(int family);

void set_option(int fd, int name, int value);
void set_timeout(int fd, int name, int ms);
void set_nonblocking(int fd, int on);

/* O_NONBLOCK as the kernel has it, whatever fcntl says. */
int really_nonblocking(int fd);

/* An empty file, on a disk if /var/tmp is; and an O_PATH descriptor of a FIFO. */
int temporary_file(void);
int temporary_fifo(void);

/* Opens the file behind `fd` anew. */
int reopen(int fd, int flags);

/* More than any link holds. The pattern is this long, and does not repeat at a buffer's size. */
enum { BIG = 1024 * 1024 };
const char *pattern(void);
void receive_pattern(int fd, size_t size);

/* Writes the pattern until `fd` is full, and returns the count. */
size_t fill(int fd);
/* The same for sendfile and splice. Before Linux 6.5, a Unix socket that is too full for write
 * still takes some of their pages. */
size_t fill_with_pages(int fd);

/* Reads until `text` has come, and nothing more. */
void receive_text(int fd, const char *text);
void send_text(int fd, const char *text);

#ifdef __cplusplus
}
#endif
#endif
