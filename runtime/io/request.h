/* A request is one read or write, in any of its spellings, with how far it has got. */
#ifndef IO_REQUEST_H
#define IO_REQUEST_H

#include "io/blocking.h"

#include <sys/socket.h>
#include <sys/uio.h>

struct request {
    struct iovec buffer;        /* This is the only part, or what is left of the present one. */
    const struct iovec *vector; /* These parts follow `buffer`. */
    int count;
    int flags; /* These are MSG_ flags if `for_socket`, and otherwise RWF_ flags. */
    enum direction direction;
    bool for_socket; /* The call is of the send or recv family. */
    bool by_message; /* The call is sendmsg or recvmsg. */
    socklen_t control_size;
    size_t done;
    union {
        off_t offset; /* It is -1 for the file's own. */
        struct msghdr *message;
        struct {
            struct sockaddr *address;
            long address_length; /* This is the length, or a pointer to it. */
        };
    };
};

/* Counts `size` more bytes as done. Returns false if that was all of them. */
bool request_advance(struct request *request, size_t size);

/* Returns the parts to pass to the next call. */
INLINE const struct iovec *request_parts(const struct request *request, int *count)
{
    bool in_buffer = request->buffer.iov_len || !request->vector;
    *count = in_buffer ? 1 : request->count;
    return in_buffer ? &request->buffer : request->vector;
}

/* Returns the next call, which is of the readv or writev family. */
struct sys_call request_call(const struct request *request, int fd, int extra_flags, int *count);

/* Makes the call as it is, without parking. */
long plain_transfer(int fd, const struct request *request);

/* Each finishes a request on its kinds of descriptor, unless the entry turns out to be wrong. */
enum { WRONG_KIND = -ENOTSOCK };
long socket_transfer(int fd, struct fd_entry *entry, struct request *request);
long pipe_transfer(int fd, struct fd_entry *entry, struct request *request);
long file_transfer(int fd, struct fd_entry *entry, struct request *request);

/* Does a read or recv that has no flags and no SO_RCVLOWAT, and so ends with its first bytes. If
 * `fd` turns out to be no socket, `otherwise` takes over unless it is NULL. */
typedef long reader(int fd, void *buffer, size_t size);
long socket_read(int fd, void *buffer, size_t size, struct fd_entry *entry, reader *otherwise);

/* This is true once the program has set SO_RCVLOWAT on any socket. */
extern INTERNAL bool low_water_in_use;

#endif
