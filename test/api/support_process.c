#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

bool is_native(void)
{
    const char *wrapper = getenv("RUN");
    return !SANITIZED && !(wrapper && *wrapper);
}

int scaled(int count)
{
    return is_native() ? count : (count + 19) / 20;
}

/* Allocates nothing, so that it works when memory has run out. */
static const char *read_and_close(int fd)
{
    static char text[16384];
    ssize_t length = pread(fd, text, sizeof text - 1, 0);
    EXPECT_LE(0, length);
    text[length] = '\0';
    EXPECT_OK(close(fd));
    return text;
}

long process_status(const char *field)
{
    const char *line = strstr(read_and_close(open("/proc/self/status", O_RDONLY)), field);
    EXPECT(line);
    return strtol(line + strlen(field) + 1, NULL, 10);
}

int open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    EXPECT(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

void limit_growth(long bytes)
{
    struct rlimit limit;
    EXPECT_OK(getrlimit(RLIMIT_AS, &limit));
    limit.rlim_cur = bytes < 0 ? limit.rlim_max : (rlim_t)(process_status("VmSize") * KIB + bytes);
    EXPECT_OK(setrlimit(RLIMIT_AS, &limit));
}

static int real_stderr;

void capture_stderr(void)
{
    int recording = memfd_create("stderr", 0);
    real_stderr = dup(STDERR_FILENO);
    EXPECT_EQ(dup2(recording, STDERR_FILENO), STDERR_FILENO);
    EXPECT_OK(close(recording));
}

const char *captured_stderr(void)
{
    int recording = dup(STDERR_FILENO);
    EXPECT_EQ(dup2(real_stderr, STDERR_FILENO), STDERR_FILENO);
    EXPECT_OK(close(real_stderr));
    return read_and_close(recording);
}

int count_lines(const char *text)
{
    int lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

int status_of_child(void (*fn)(int), int variant)
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        fn(variant);
        _exit(0);
    }
    int status;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    return status;
}

/* ThreadSanitizer takes a suspended coroutine for a thread, and would wait a second for it at each
 * test's exit. */
const char *__tsan_default_options(void)
{
    return "atexit_sleep_ms=0";
}
