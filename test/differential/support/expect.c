#include "test/differential/support/expect.h"

#include <check.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const char *stage = "no stage";
static char context[160];

void expect_stage(const char *name)
{
    stage = name;
    expect_case("", "");
}

void expect_case(const char *what, const char *on)
{
    snprintf(context, sizeof context, "[%s%s%s%s%s]", stage, *what ? ", " : "", what,
             *on ? " on " : "", on);
    /* Check prints the last mark when a test hangs or crashes. */
    _mark_point(context, 0);
}

void expect_fail(const char *file, int line, const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ck_abort_msg("%s:%d: %s %s", file, line, context, message);
    abort();
}
