/* One read or write, in any of its spellings, and how far it has got. */
#ifndef IO_REQUEST_H
#define IO_REQUEST_H

#include "io/blocking.h"

#include <sys/socket.h>
#include <sys/uio.h>

struct request {
    struct iovec buffer;        /* the only part; or what is left of the present one */
    const struct iovec *vector; /* the parts after `buffer` */
    int count;
    int flags; /* MSG_ ones if `for_socket`, otherwise RWF_ ones */
    uint8_t direction;
    bool for_socket; /* a call of the send or recv family */
    bool by_message; /* sendmsg or recvmsg */
    socklen_t control_size;
    size_t done;
    union {
        off_t offset; /* -1 for the file's own */
        struct msghdr *message;
        struct {
            struct sockaddr *address;
            long address_length; /* the length, or a pointer to it */
        };
    };
};

/* Counts `size` more bytes as done. False if that was all of them. */
bool request_advance(struct request *request, size_t size);

/* The parts to pass to the next call. */
INLINE const struct iovec *request_parts(const struct request *request, int *count)
{
    bool in_buffer = request->buffer.iov_len || !request->vector;
    *count = in_buffer ? 1 : request->count;
    return in_buffer ? &request->buffer : request->vector;
}

/* The next call, as preadv2 or pwritev2. */
struct sys_call request_call(const struct request *request, int fd, int extra_flags, int *count);

/* Just makes the call. */
long plain_transfer(int fd, const struct request *request);

/* Each finishes a request on its kinds of descriptor, unless the entry turns out to be wrong. */
enum { WRONG_KIND = -ENOTSOCK };
long socket_transfer(int fd, struct fd_entry *entry, struct request *request);
long pipe_transfer(int fd, struct fd_entry *entry, struct request *request);
long file_transfer(int fd, struct fd_entry *entry, struct request *request);

/* read or recv with no flags and no SO_RCVLOWAT: most calls are this, so it needs no request. */
long socket_read(int fd, void *buffer, size_t size, struct fd_entry *entry, bool for_socket);
long read_generally(int fd, void *buffer, size_t size);

/* Whether anyone has set SO_RCVLOWAT. */
extern INTERNAL bool low_water_in_use;

#endif
