#ifndef BASE_LOG_H
#define BASE_LOG_H

#include "base/compiler.h"

#include <fcntl.h>
#include <stdarg.h>

/* How the command and the threads library open a log file. A FIFO without a reader must fail. */
#define LOG_OPEN_FLAGS (O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)
enum { LOG_OPEN_MODE = 0644, LOG_LINE_SIZE = 1024 };

/* If this is set, it gets each line in place of standard error. */
extern INTERNAL void (*log_output)(const char *line, size_t length);

/* Writes "corun: ...\n" to standard error in one call. Takes no lock and keeps errno. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Logs, then dies of SIGABRT. */
void log_fatal(const char *format, ...) __attribute__((format(printf, 1, 2), cold, noreturn));

#endif
