#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <stdarg.h>

/* Writes "corun: ...\n" to standard error in one call. Takes no lock and keeps errno. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Logs, then dies of SIGABRT. */
void log_fatal(const char *format, ...) __attribute__((format(printf, 1, 2), cold, noreturn));

#endif
