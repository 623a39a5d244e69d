/* These hooks are for the stdio calls that lock their FILE. They make coroutines exclude each other
 * as threads do. */
#include "hook/flush.h"
#include "hook/hook.h"
#include "hook/stream.h"
#include "hook/stream_lock.h"

#include <stdarg.h>
#include <stdlib.h>
#include <wchar.h>

#pragma GCC visibility push(default)
int __vfprintf_chk(FILE *file, int level, const char *format, va_list arguments);
int __vfwprintf_chk(FILE *file, int level, const wchar_t *format, va_list arguments);
int __vasprintf_chk(char **text, int level, const char *format, va_list arguments);
int __vdprintf_chk(int fd, int level, const char *format, va_list arguments);
char *__fgets_chk(char *text, size_t capacity, int size, FILE *file);
size_t __fread_chk(void *items, size_t capacity, size_t size, size_t count, FILE *file);
int __isoc99_vfscanf(FILE *file, const char *format, va_list arguments);
int __isoc23_vfscanf(FILE *file, const char *format, va_list arguments);
#pragma GCC visibility pop

/* The hooks have other names in C, since <stdio.h> renames some of these and defines others inline.
 */
#define HOOK_NAMED(type, name, parameters)                                                         \
    EXPORT type hook_##name parameters __asm__(#name);                                             \
    type hook_##name parameters

#define CALL_LOCKED(file, call)                                                                    \
    (__extension__({                                                                               \
        enum stream_hold hold_ = stream_enter(file);                                               \
        auto result_ = call;                                                                       \
        stream_leave(file, hold_);                                                                 \
        result_;                                                                                   \
    }))

#define HOOK_LOCKED(type, name, parameters, arguments)                                             \
    HOOK_NAMED(type, name, parameters)                                                             \
    {                                                                                              \
        return io_parks() ? CALL_LOCKED(file, REAL(name) arguments) : REAL(name) arguments;        \
    }

#define HOOK_VARIADIC(name, parameters, call)                                                      \
    HOOK_NAMED(int, name, parameters)                                                              \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, format);                                                                    \
        int result = call;                                                                         \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

HOOK_LOCKED(int, fgetc, (FILE * file), (file))
HOOK_LOCKED(int, getc, (FILE * file), (file))
HOOK_LOCKED(char *, fgets, (char *text, int size, FILE *file), (text, size, file))
HOOK_LOCKED(char *, __fgets_chk, (char *text, size_t capacity, int size, FILE *file),
            (text, capacity, size, file))
HOOK_LOCKED(size_t, fread, (void *items, size_t size, size_t count, FILE *file),
            (items, size, count, file))
HOOK_LOCKED(size_t, __fread_chk,
            (void *items, size_t capacity, size_t size, size_t count, FILE *file),
            (items, capacity, size, count, file))
HOOK_LOCKED(ssize_t, getline, (char **text, size_t *size, FILE *file), (text, size, file))
HOOK_LOCKED(ssize_t, getdelim, (char **text, size_t *size, int end, FILE *file),
            (text, size, end, file))
HOOK_LOCKED(ssize_t, __getdelim, (char **text, size_t *size, int end, FILE *file),
            (text, size, end, file))
HOOK_LOCKED(int, __isoc99_vfscanf, (FILE * file, const char *format, va_list rest),
            (file, format, rest))
HOOK_VARIADIC(__isoc99_fscanf, (FILE * file, const char *format, ...),
              hook___isoc99_vfscanf(file, format, rest))
HOOK_VARIADIC(__isoc99_scanf, (const char *format, ...), hook___isoc99_vfscanf(stdin, format, rest))
/* Programs built with glibc 2.38 or later call these, whichever glibc built this library. */
HOOK_LOCKED(int, __isoc23_vfscanf, (FILE * file, const char *format, va_list rest),
            (file, format, rest))
HOOK_VARIADIC(__isoc23_fscanf, (FILE * file, const char *format, ...),
              hook___isoc23_vfscanf(file, format, rest))
HOOK_VARIADIC(__isoc23_scanf, (const char *format, ...), hook___isoc23_vfscanf(stdin, format, rest))
HOOK_LOCKED(wint_t, fgetwc, (FILE * file), (file))
HOOK_LOCKED(wint_t, getwc, (FILE * file), (file))
HOOK_LOCKED(wchar_t *, fgetws, (wchar_t * text, int size, FILE *file), (text, size, file))

HOOK_NAMED(int, getchar, (void))
{
    return hook_getc(stdin);
}

HOOK_LOCKED(wint_t, fputwc, (wchar_t character, FILE *file), (character, file))
HOOK_LOCKED(int, fputws, (const wchar_t *text, FILE *file), (text, file))
HOOK_LOCKED(int, vfwprintf, (FILE * file, const wchar_t *format, va_list rest),
            (file, format, rest))
HOOK_VARIADIC(fwprintf, (FILE * file, const wchar_t *format, ...),
              hook_vfwprintf(file, format, rest))
HOOK_LOCKED(int, fputc, (int byte, FILE *file), (byte, file))
HOOK_LOCKED(int, putc, (int byte, FILE *file), (byte, file))
HOOK_LOCKED(int, fputs, (const char *text, FILE *file), (text, file))
HOOK_LOCKED(size_t, fwrite, (const void *items, size_t size, size_t count, FILE *file),
            (items, size, count, file))
HOOK_LOCKED(int, vfprintf, (FILE * file, const char *format, va_list rest), (file, format, rest))
HOOK_LOCKED(int, __vfprintf_chk, (FILE * file, int level, const char *format, va_list rest),
            (file, level, format, rest))
HOOK_VARIADIC(fprintf, (FILE * file, const char *format, ...), hook_vfprintf(file, format, rest))
HOOK_VARIADIC(__fprintf_chk, (FILE * file, int level, const char *format, ...),
              hook___vfprintf_chk(file, level, format, rest))
HOOK_LOCKED(wint_t, putwc, (wchar_t character, FILE *file), (character, file))
HOOK_LOCKED(int, __vfwprintf_chk, (FILE * file, int level, const wchar_t *format, va_list rest),
            (file, level, format, rest))
HOOK_VARIADIC(__fwprintf_chk, (FILE * file, int level, const wchar_t *format, ...),
              hook___vfwprintf_chk(file, level, format, rest))
HOOK_VARIADIC(printf, (const char *format, ...), hook_vfprintf(stdout, format, rest))
HOOK_VARIADIC(__printf_chk, (int level, const char *format, ...),
              hook___vfprintf_chk(stdout, level, format, rest))

HOOK_NAMED(int, vprintf, (const char *format, va_list rest))
{
    return hook_vfprintf(stdout, format, rest);
}

HOOK_NAMED(int, putchar, (int byte))
{
    return hook_putc(byte, stdout);
}

HOOK_NAMED(int, puts, (const char *text))
{
    FILE *file = stdout;
    return CALL_LOCKED(file, REAL(puts)(text));
}

HOOK_NAMED(int, fflush, (FILE * file))
{
    return file ? CALL_LOCKED(file, REAL(fflush)(file)) : flush_all();
}

HOOK_LOCKED(int, ungetc, (int byte, FILE *file), (byte, file))
HOOK_LOCKED(int, feof, (FILE * file), (file))
HOOK_LOCKED(int, ferror, (FILE * file), (file))

HOOK_LOCKED(wint_t, ungetwc, (wint_t character, FILE *file), (character, file))
HOOK_LOCKED(int, fwide, (FILE * file, int mode), (file, mode))
HOOK_LOCKED(int, setvbuf, (FILE * file, char *buffer, int mode, size_t size),
            (file, buffer, mode, size))

/* On a 64-bit system, off_t is long. */
#define HOOK_POSITION(suffix)                                                                      \
    HOOK_LOCKED(int, fseek##suffix, (FILE * file, long offset, int from), (file, offset, from))    \
    HOOK_LOCKED(long, ftell##suffix, (FILE * file), (file))
HOOK_POSITION()
HOOK_POSITION(o)
HOOK_POSITION(o64)
HOOK_LOCKED(int, fgetpos, (FILE * file, fpos_t *at), (file, at))
HOOK_LOCKED(int, fgetpos64, (FILE * file, fpos64_t *at), (file, at))
HOOK_LOCKED(int, fsetpos, (FILE * file, const fpos_t *at), (file, at))
HOOK_LOCKED(int, fsetpos64, (FILE * file, const fpos64_t *at), (file, at))

#define HOOK_LOCKED_VOID(name, stream, parameters, arguments)                                      \
    HOOK_NAMED(void, name, parameters)                                                             \
    {                                                                                              \
        CALL_LOCKED(stream, (REAL(name) arguments, 0));                                            \
    }

HOOK_LOCKED_VOID(clearerr, file, (FILE * file), (file))
// NOLINTBEGIN(bugprone-unsafe-functions)
HOOK_LOCKED_VOID(rewind, file, (FILE * file), (file))
HOOK_LOCKED_VOID(setbuf, file, (FILE * file, char *buffer), (file, buffer))
// NOLINTEND(bugprone-unsafe-functions)
HOOK_LOCKED_VOID(setbuffer, file, (FILE * file, char *buffer, size_t size), (file, buffer, size))
HOOK_LOCKED_VOID(setlinebuf, file, (FILE * file), (file))
HOOK_LOCKED_VOID(perror, stderr, (const char *text), (text))

/* libc's dprintf writes through a stream of its own. */
EXPORT int __vdprintf_chk(int fd, int level, const char *format, va_list arguments)
{
    if (!io_parks())
        return REAL(__vdprintf_chk)(fd, level, format, arguments);
    char *text;
    int length = __vasprintf_chk(&text, level, format, arguments);
    if (length < 0)
        return length;
    size_t written = write_whole(fd, text, length);
    free(text);
    return written == (size_t)length ? length : -1;
}

EXPORT int vdprintf(int fd, const char *format, va_list arguments)
{
    return __vdprintf_chk(fd, 0, format, arguments);
}

HOOK_VARIADIC(dprintf, (int fd, const char *format, ...), __vdprintf_chk(fd, 0, format, rest))
HOOK_VARIADIC(__dprintf_chk, (int fd, int level, const char *format, ...),
              __vdprintf_chk(fd, level, format, rest))
