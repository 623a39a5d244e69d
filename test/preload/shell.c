#include "test/preload/shell.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

static const char in_temporary_folder[] =
    "BUILT=$(cd \"$PROGRAMS/../..\" && pwd) && folder=$(mktemp -d) && cd \"$folder\" || exit 99\n"
    "chmod 755 .; (eval \"$COMMAND\") 2>&1; status=$?; rm -rf \"$folder\"; exit $status";

const struct outcome *shell(const char *format, ...)
{
    static struct outcome outcome;
    char command[2048];
    va_list arguments;
    va_start(arguments, format);
    EXPECT(vsnprintf(command, sizeof command, format, arguments) < (int)sizeof command);
    va_end(arguments);
    setenv("COMMAND", command, 1);
    setenv("PROGRAMS", program_path("."), 1);
    setenv("LC_ALL", "C", 1);

    FILE *output = popen(in_temporary_folder, "r");
    EXPECT(output);
    outcome.output[fread(outcome.output, 1, sizeof outcome.output - 1, output)] = '\0';
    int status = pclose(output);
    EXPECT(WIFEXITED(status));
    outcome.status = WEXITSTATUS(status);
    return &outcome;
}

void expect_outcome(const struct outcome *outcome, int status, const char *text)
{
    ck_assert_msg(outcome->status == status && strstr(outcome->output, text),
                  "%s\nwanted status %d and \"%s\", got %d and \"%.1000s\"", getenv("COMMAND"),
                  status, text, outcome->status, outcome->output);
}
