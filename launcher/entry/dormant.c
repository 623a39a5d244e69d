/* The calls that we must hear of even before the process has threads, and so catch by symbol. */
#include "base/real.h"
#include "io/io.h"
#include "launcher/signal/signal.h"

#include <sys/signalfd.h>

EXPORT int signalfd(int fd, const sigset_t *mask, int flags)
{
    int result = REAL(signalfd)(fd, mask, flags);
    if (result >= 0)
        fetch_or(&signalfd_signals, *(const signal_set *)mask);
    return result;
}

EXPORT int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
    return (int)io_note_option(REAL(setsockopt)(fd, level, name, value, length), fd, level, name);
}
