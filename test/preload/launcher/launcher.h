/* These tests install the launcher in a temporary prefix, beside a stand-in for its library. */
#ifndef TEST_PRELOAD_LAUNCHER_H
#define TEST_PRELOAD_LAUNCHER_H

#include "test/preload/shell.h"

/* Runs `command` with `corun` on PATH and a harmless program in ./empty. */
static inline void expect_in(const char *prefix, const char *command, int status, const char *text)
{
    expect_outcome(shell("unset LD_PRELOAD LD_LIBRARY_PATH; prefix=\"$PWD\"/'%s'\n"
                         "mkdir -p \"$prefix/bin\" \"$prefix/lib\" path\n"
                         "cp \"$BUILT/bin/corun\" \"$prefix/bin\"; cp \"$PROGRAMS/empty\" .\n"
                         "cp \"$PROGRAMS/plugin.so\" \"$prefix/lib/libcorun-preload.so\"\n"
                         "ln -s \"$prefix/bin/corun\" path; chmod -R a+rX .; PATH=$PWD/path:$PATH\n"
                         "%s",
                         prefix, command),
                   status, text);
}

static inline void expect(const char *command, int status, const char *text)
{
    expect_in("prefix", command, status, text);
}

#endif
