/* Prints a census as tables or as JSON. Each row is a list of cells, which either form can show. */
#include "launcher/command/list.h"

#include "launcher/command/census.h"
#include "launcher/command/status.h"

#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static bool json;
/* While this is set, a cell shows its key in place of its value. */
static bool heading;
static bool row_has_cells;

/* Prints UTF-8 that can neither end a string nor steer a terminal. Returns its width. */
static int text_print(const char *text)
{
    int width = 0;
    for (size_t left = strlen(text), size; left; text += size, left -= size) {
        wchar_t letter;
        size = mbrtowc(&letter, text, left, &(mbstate_t){0});
        bool is_valid = size <= left && letter <= 0x10ffff;
        size = is_valid ? size : 1;
        if (is_valid && iswprint(letter) && wcwidth(letter) > 0) {
            bool is_special = letter == '\\' || (json && letter == '"');
            printf("%s%.*s", is_special ? "\\" : "", (int)size, text);
            width += is_special + wcwidth(letter);
        } else if (json && is_valid && letter > 0xffff) {
            printf("%.*s", (int)size, text);
        } else if (json) {
            printf("\\u%04x", is_valid ? (unsigned)letter : 0xfffd);
        } else {
            for (size_t i = 0; i < size; i++)
                width += printf("\\x%02x", (unsigned char)text[i]);
        }
    }
    return width;
}

/* An empty value is one that is unknown, or does not apply. */
static void cell(const char *key, int width, const char *value, bool is_string)
{
    if (json) {
        const char *quote = is_string && *value ? "\"" : "";
        printf("%s\"%s\": %s", row_has_cells ? ", " : "", key, quote);
        text_print(*value ? value : "null");
        printf("%s", quote);
    } else if (heading) {
        for (const char *at = key; *at; at++)
            putchar(toupper(*at));
        printf("%*s", width ? width - (int)strlen(key) + 1 : 0, "");
    } else {
        int used = text_print(*value ? value : "-");
        printf("%*s", width ? max_of(width - used, 0) + 1 : 0, "");
    }
    row_has_cells = true;
}

static void text_cell(const char *key, int width, const char *text)
{
    cell(key, width, text ? text : "", true);
}

static void number_cell(const char *key, int width, int64_t number)
{
    char text[24] = "";
    if (number >= 0)
        (void)snprintf(text, sizeof text, "%" PRId64, number);
    cell(key, width, text, false);
}

static void seconds_cell(const char *key, int width, int64_t time, int digits)
{
    char text[32] = "";
    if (time >= 0)
        (void)snprintf(text, sizeof text, "%.*f", digits, (double)time / SECOND);
    cell(key, width, text, false);
}

static void loop_row(const void *item)
{
    const struct loop_report *loop = *(struct loop_report *const *)item;
    number_cell("loop", 4, loop->number);
    number_cell("thread", 9, loop->thread);
    number_cell("kernel_thread", 13, loop->kernel_thread);
    number_cell("runnable", 8, loop->runnable);
    number_cell("switches", 12, loop->switches);
    seconds_cell("queue_delay", 0, loop->delay, 6);
}

/* An id is a string, because a task's may be too large for the numbers of a JSON reader. */
static void activity_cells(const struct activity *activity, int id_width, bool id_is_string)
{
    char id[24];
    (void)snprintf(id, sizeof id, "%" PRIu64, activity->id);
    cell("id", id_width, id, id_is_string);
    text_cell("name", 15, activity->name);
    text_cell("state", 9, activity->state);
    text_cell("waits_for", 15, activity->waits_for);
    number_cell("fd", 5, activity->fd);
    seconds_cell("waited", 9, activity->waited, 3);
    number_cell("switches", 9, activity->switches);
}

static void thread_row(const void *item)
{
    const struct activity *thread = item;
    activity_cells(thread, 9, false);
    seconds_cell("cpu", 8, thread->cpu_time, 3);
    number_cell("loop", 4, thread->loop);
    number_cell("kernel_thread", 13, thread->kernel_thread);
    text_cell("why", 0, thread->reason);
}

static void task_row(const void *item)
{
    const struct activity *task = item;
    activity_cells(task, 12, true);
    number_cell("thread", 0, task->thread);
}

static void table_print(const char *title, struct array rows, size_t size,
                        void (*row)(const void *))
{
    if (json) {
        printf(",\n\"%s\": [", title);
    } else if (rows.count) {
        printf("\n%s: %zu\n", title, rows.count);
        heading = true;
        row(rows.items);
        heading = false;
        putchar('\n');
    }
    for (size_t i = 0; i < rows.count; i++) {
        row_has_cells = false;
        printf("%s", !json ? "" : i ? ",\n{" : "\n{");
        row((const char *)rows.items + i * size);
        putchar(json ? '}' : '\n');
    }
    if (json)
        putchar(']');
}

void list_and_exit(const char *pid_text, bool as_json)
{
    static const char *const modes[][2] = {
        [THREADS_ARE_COROUTINES] = {"coroutines", "its threads are coroutines"},
        [THREADS_DORMANT] = {"dormant", "corun is dormant, since the process has only one thread"},
        [THREADS_OF_KERNEL] = {"kernel", "its threads are kernel threads"},
    };
    char *end;
    long pid = strtol(pid_text, &end, 10);
    if (!isdigit((unsigned char)*pid_text) || *end || pid < 1 || pid > INT32_MAX)
        errx(STATUS_FAILED, "--list needs a process id, not '%s'", pid_text);
    /* Without this locale, only ASCII is printed as it is. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    json = as_json;

    struct census census = census_take((int)pid);
    if (json)
        printf("{\"pid\": %ld, \"mode\": \"%s\", \"kernel_threads\": %zu", pid,
               modes[census.threading][0], census.kernel_threads);
    else
        printf("Process %ld: %s. Kernel threads: %zu. Times are in seconds.\n", pid,
               modes[census.threading][1], census.kernel_threads);
    table_print("loops", census.loops, sizeof(void *), loop_row);
    table_print("threads", census.threads, sizeof(struct activity), thread_row);
    table_print("tasks", census.tasks, sizeof(struct activity), task_row);
    if (json)
        puts("}");
    if (fflush(stdout) == EOF || ferror(stdout))
        err(STATUS_FAILED, "cannot write to standard output");
    exit(EXIT_SUCCESS);
}
