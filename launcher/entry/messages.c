#include "launcher/entry/messages.h"

#include "base/log.h"
#include "base/sys.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

/* The log's descriptor stays out of the way of a program that expects the lowest free number. */
enum { LOG_FD_FIRST = 900 };

/* A descriptor, and the file that it had. The inode is 0 if it had none. */
struct outlet {
    long fd;
    dev_t device;
    ino_t inode;
};

static struct outlet log_file, standard_error;
/* This is a copy, since a program that sets its title overwrites its environment. */
static char log_path[PATH_MAX];

static struct outlet outlet_at(long fd)
{
    struct stat file = {0};
    sys(newfstatat, fd, "", &file, AT_EMPTY_PATH);
    return (struct outlet){fd, file.st_dev, file.st_ino};
}

static bool outlet_write(const struct outlet *outlet, const char *line, size_t length)
{
    if (!outlet->inode)
        return false;
    struct outlet now = outlet_at(outlet->fd);
    return now.device == outlet->device && now.inode == outlet->inode &&
           sys(write, outlet->fd, line, length) > 0;
}

static long log_open(void)
{
    return *log_path ? sys(openat, AT_FDCWD, log_path, LOG_OPEN_FLAGS, LOG_OPEN_MODE) : -ENOENT;
}

static bool log_reopen_and_write(const char *line, size_t length)
{
    long fd = log_open();
    if (fd < 0)
        return false;
    bool written = sys(write, fd, line, length) > 0;
    sys(close, fd);
    return written;
}

/* libc's syslog takes locks, allocates, and shares its settings with the program. */
static void syslog_write(const char *line, size_t length)
{
    static const struct sockaddr_un address = {AF_UNIX, "/dev/log"};
    char record[LOG_LINE_SIZE + 32];
    /* The pid goes between the line's "corun" and its colon, and the newline is left out. */
    const char *colon = line + strlen("corun");
    int size = snprintf(record, sizeof record, "<%d>corun[%ld]%.*s", LOG_DAEMON | LOG_WARNING,
                        sys(getpid, 0), (int)(line + length - 1 - colon), colon);
    long fd = sys(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    /* The socket queues only ten records by default, and a report has more. */
    sys(setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = 100000},
        sizeof(struct timeval));
    sys(sendto, fd, record, size, MSG_NOSIGNAL, &address, sizeof address);
    sys(close, fd);
}

static void message_write(const char *line, size_t length)
{
    if (!outlet_write(&log_file, line, length) && !log_reopen_and_write(line, length) &&
        !outlet_write(&standard_error, line, length))
        syslog_write(line, length);
}

void messages_route(const char *path)
{
    standard_error = outlet_at(STDERR_FILENO);
    log_output = message_write;
    if (!path)
        return;
    if (*path != '/' || strlen(path) >= sizeof log_path) {
        log_line("CORUN_LOG is ignored: it must be an absolute path");
        return;
    }
    strcpy(log_path, path);
    /* A daemon that drops its rights or changes its root could not open the file later. */
    long fd = log_open();
    if (fd >= 0) {
        log_file = outlet_at(sys(fcntl, fd, F_DUPFD_CLOEXEC, LOG_FD_FIRST));
        sys(close, fd);
    }
}
