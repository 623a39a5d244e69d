#include "base/log.h"

#include "base/sys.h"
#include "co_routine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void (*log_output)(const char *line, size_t length);

static void log_write(const char *prefix, const char *format, va_list args)
{
    int saved_errno = errno;
    char line[LOG_LINE_SIZE];
    size_t length = stpcpy(line, prefix) - line;
    vsnprintf(line + length, sizeof line - length, format, args);
    length = strlen(line);
    if (length && line[length - 1] == '\n')
        length--;
    /* A name or message must not forge a second line or drive the terminal. */
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)line[i] < ' ' && line[i] != '\t')
            line[i] = '?';
    line[length++] = '\n';
    if (log_output)
        log_output(line, length);
    else
        sys(write, STDERR_FILENO, line, length);
    errno = saved_errno;
}

#define LOG(prefix, format)                                                                        \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    log_write(prefix, format, args);                                                               \
    va_end(args)

void log_line(const char *format, ...)
{
    LOG("corun: ", format);
}

void log_fatal(const char *format, ...)
{
    LOG("corun: ", format);
    abort();
}

void co_log_err(const char *format, ...)
{
    LOG("", format);
}
