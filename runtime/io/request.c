#include "io/request.h"

bool low_water_in_use;

bool request_advance(struct request *request, size_t size)
{
    request->done += size;
    while (size >= request->buffer.iov_len) {
        size -= request->buffer.iov_len;
        request->buffer.iov_len = 0;
        if (!request->count)
            return false;
        /* At the start of a part, the next call can take all the remaining ones. */
        if (!size && request->vector->iov_len)
            return true;
        request->buffer = *request->vector++;
        request->count--;
    }
    request->buffer.iov_base = (char *)request->buffer.iov_base + size;
    request->buffer.iov_len -= size;
    return true;
}

struct sys_call request_call(const struct request *request, int fd, int extra_flags, int *count)
{
    const struct iovec *parts = request_parts(request, count);
    off_t offset = request->offset < 0 ? request->offset : request->offset + (off_t)request->done;
    int flags = request->flags | extra_flags;
    bool in = request->direction == IN;
    if (flags)
        return (struct sys_call){in ? SYS_preadv2 : SYS_pwritev2,
                                 {fd, (long)parts, *count, offset, 0, flags}};
    if (offset != -1)
        return (struct sys_call){in ? SYS_preadv : SYS_pwritev, {fd, (long)parts, *count, offset}};
    return (struct sys_call){in ? SYS_readv : SYS_writev, {fd, (long)parts, *count}};
}

NOINLINE long plain_transfer(int fd, const struct request *request)
{
    int count;
    struct sys_call call = request_call(request, fd, 0, &count);
    return host_make(&call);
}
