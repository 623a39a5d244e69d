/* A FILE that a task is parked inside, and everyone else who then comes to it. */
#include "test/hooks/hooks.h"

#include <dlfcn.h>
#include <stdio_ext.h>
#include <wchar.h>

static link_t shared;
static FILE *stream;
static int finished;

static void open_stream(int kind)
{
    shared = link_open(kind);
    EXPECT(stream = fdopen(shared.out, "w"));
}

static void expect_end(void)
{
    EXPECT_EQ(read(shared.in, &(char){0}, 1), 0);
}

static void print_line(int wide)
{
    MUST(wide ? fputws(L"line\n", stream) : fputs("line\n", stream));
    EXPECT_OK(fflush(stream));
}

/* libc leaves the field as malloc found it. */
static void close_memory_stream(int stale_number)
{
    char *text;
    size_t size;
    FILE *memory = open_memstream(&text, &size);
    memory->_fileno = stale_number;
    EXPECT_OK(fclose(memory));
    free(text);
}

SCENARIO(closing_a_stream_on_memory_disturbs_no_descriptor)
{
    link_t link = link_open(UNIX_STREAM);
    cue(close_memory_stream, link.in);
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(read(link.in, &(char){0}, 1)), 1);
}

enum { FLUSH_ALL, CLOSE_ALL, FLUSH_LINES, FLUSH_UNLOCKED, FLUSH_WITH_HOOKS_OFF, FLUSHES };

static void flush_as(int way)
{
    if (way == FLUSH_WITH_HOOKS_OFF)
        co_disable_hook_sys();
    if (way == FLUSH_LINES)
        _flushlbf();
    else
        EXPECT_OK(way == CLOSE_ALL        ? fcloseall()
                  : way == FLUSH_UNLOCKED ? fflush_unlocked(stream)
                                          : fflush(NULL));
    count_add(&finished, 1);
}

SCENARIO_LOOP(flush_does_not_repeat_a_parked_write, 2 * FLUSHES)
{
    int way = variant / 2;
    open_stream(PIPE);
    EXPECT_OK(setvbuf(stream, NULL, way == FLUSH_LINES ? _IOLBF : _IOFBF, 0));
    size_t filled = fill(shared.out);
    actor_t printer = actor_start(print_line, variant % 2);
    await_parked(printer);
    actor_t flusher = actor_start(flush_as, way);
    let_others_run();
    EXPECT_EQ(finished, way >= FLUSH_UNLOCKED);
    receive_pattern(shared.in, filled);
    actor_join(printer);
    actor_join(flusher);
    close_now(shared.out);
    receive_text(shared.in, "line\n");
    expect_end();
}

/* Its buffer holds more than the link does, so a write of it is parked half way. */
static void print_pattern(int number)
{
    static char buffer[2 * BIG];
    (void)number;
    EXPECT_OK(setvbuf(stream, buffer, _IOFBF, sizeof buffer));
    for (size_t done = 0; done < BIG; done += 64)
        EXPECT_EQ(fwrite(pattern() + done, 1, 64, stream), 64);
    EXPECT_OK(fflush(stream));
}

static link_t notice;

static void exit_beside_a_parked_write(int hooks_off)
{
    await_parked(actor_start(print_pattern, 0));
    send_text(notice.out, "parked");
    if (hooks_off)
        co_disable_hook_sys();
    exit(0);
}

SCENARIO_LOOP(exit_sends_the_rest_of_a_parked_write_once, 4)
{
    open_stream(variant / 2 ? PIPE : UNIX_STREAM);
    notice = link_open(PIPE);
    pid_t child = child_start(exit_beside_a_parked_write, variant % 2);
    EXPECT_OK(fclose(stream));
    receive_text(notice.in, "parked");
    receive_pattern(shared.in, BIG);
    expect_end();
    child_join(child);
}

enum { PRINTERS = 4, LINES = 2000, LINE = 100 };

static void *print_lines(void *letter)
{
    char line[LINE] = "";
    memset(line, *(char *)letter, LINE - 1);
    for (int i = 0; i < LINES; i++) {
        EXPECT_EQ(fprintf(stream, "%s\n", line), LINE);
        EXPECT(!ferror(stream));
        if (i % 100 == 0)
            EXPECT_OK(fflush(NULL));
    }
    EXPECT_OK(fflush(stream));
    return NULL;
}

static void *check_lines(void *unused)
{
    char line[LINE];
    for (int i = 0; i < PRINTERS * LINES; i++) {
        EXPECT_EQ(recv(shared.in, line, LINE, MSG_WAITALL), LINE);
        EXPECT(memcmp(line, line + 1, LINE - 2) == 0 && line[LINE - 1] == '\n');
        if (i % 500 == 0)
            EXPECT_OK(fclose(fopen("/dev/null", "w")));
    }
    return unused;
}

TEST_LOOP(tasks_on_two_workers_print_to_one_stream, 2)
{
    static char letters[] = "abcd";
    co_workers_t *workers;
    open_stream(UNIX_STREAM);
    set_option(shared.out, SO_SNDBUF, 4096);
    EXPECT_OK(co_workers_create(&workers, 2));
    for (int i = 0; i <= PRINTERS; i++) {
        stCoRoutineAttr_t attr = {.flags = _i ? CO_PINNED : 0, .worker = i % 2};
        EXPECT_OK(co_workers_spawn(workers, NULL, &attr, i < PRINTERS ? print_lines : check_lines,
                                   &letters[i]));
    }
    EXPECT_OK(co_workers_destroy(workers));
    EXPECT_OK(fclose(stream));
    expect_end();
}

static void flush_from_a_thread(int number)
{
    (void)number;
    EXPECT_OK(fflush(NULL));
    count_add(&finished, 1);
}

SCENARIO(thread_that_waits_to_flush_all_does_not_hold_up_fopen)
{
    open_stream(PIPE);
    size_t filled = fill(shared.out);
    actor_t printer = actor_start(print_line, 0);
    await_parked(printer);
    pthread_t flusher = thread_start(flush_from_a_thread, 0);
    EXPECT_OK(usleep(2 * SHORT_US));
    EXPECT_OK(fclose(fopen("/dev/null", "w")));
    EXPECT_EQ(count_add(&finished, 0), 0);
    receive_pattern(shared.in, filled);
    actor_join(printer);
    thread_join(flusher);
}

static void *read_byte(void *unused)
{
    EXPECT_EQ(fgetc(stream), 'x');
    return unused;
}

static void close_stream(int number)
{
    (void)number;
    EXPECT_OK(fclose(stream));
}

SCENARIO_LOOP(forked_child_closes_a_stream_that_another_task_is_parked_in, 2)
{
    co_workers_t *workers;
    co_task_t reader;
    shared = link_open(PIPE);
    EXPECT(stream = fdopen(shared.in, "r"));
    EXPECT_OK(co_workers_create(&workers, 1));
    EXPECT_OK(variant ? co_spawn(&reader, stage_attr(), read_byte, NULL)
                      : co_workers_spawn(workers, &reader, NULL, read_byte, NULL));
    while (!ftrylockfile(stream)) {
        funlockfile(stream);
        let_others_run();
    }
    let_others_run();
    child_join(child_start(close_stream, 0));
    send_text(shared.out, "x");
    actor_join(reader);
    EXPECT_OK(co_workers_destroy(workers));
}

static void print_second(int way)
{
    MUST(way == 0 ? printf("%d\n", 2) : way == 1 ? puts("2") : putchar('2') + putchar('\n'));
}

SCENARIO_LOOP(flockfile_on_standard_output_keeps_printf_out, 3)
{
    shared = link_open(PIPE);
    EXPECT_OK(fflush(stdout));
    MUST(dup2(shared.out, STDOUT_FILENO));
    flockfile(stdout);
    actor_t other = actor_start(print_second, variant);
    let_others_run();
    MUST(printf("%d", 1));
    funlockfile(stdout);
    actor_join(other);
    EXPECT_OK(fflush(stdout));
    receive_text(shared.in, "12\n");
}

static int list_steps;

/* The hooks step through libc's list of FILEs with this function. */
void *_IO_iter_next(void *position)
{
    count_add(&list_steps, 1);
    return ((void *(*)(void *))dlsym(RTLD_NEXT, "_IO_iter_next"))(position);
}

SCENARIO(flushing_all_streams_walks_their_list_once)
{
    enum { COUNT = 100 };
    shared = link_open(PIPE);
    for (int i = 0; i < COUNT; i++)
        MUST(fputc('x', fdopen(dup(shared.out), "w")));
    EXPECT_OK(fflush(NULL));
    EXPECT_GE(list_steps, COUNT);
    EXPECT_LT(list_steps, 2 * COUNT);
    EXPECT_EQ(read(shared.in, (char[2 * COUNT]){0}, 2 * COUNT), COUNT);
}

static void print_to_descriptor(int fd)
{
    EXPECT_EQ(dprintf(fd, "%d", 1), 1);
}

SCENARIO(flushing_all_streams_passes_over_a_thread_in_dprintf)
{
    shared = link_open(PIPE);
    size_t filled = fill(shared.out);
    pthread_t printer = thread_start(print_to_descriptor, shared.out);
    EXPECT_OK(usleep(2 * SHORT_US));
    EXPECT_OK(fflush(NULL));
    receive_pattern(shared.in, filled);
    receive_text(shared.in, "1");
    thread_join(printer);
}

static int locked, called;

static void *hold_until_called(void *unused)
{
    flockfile(stream);
    count_add(&locked, 1);
    await_count(&called, 1);
    funlockfile(stream);
    return unused;
}

static void note_call(int number)
{
    count_add(&called, number);
}

SCENARIO_LOOP(a_call_on_a_stream_that_another_worker_holds_parks, 6)
{
    co_workers_t *workers;
    EXPECT(stream = tmpfile());
    EXPECT_OK(co_workers_create(&workers, 1));
    EXPECT_OK(co_workers_spawn(workers, NULL, NULL, hold_until_called, NULL));
    await_count(&locked, 1);
    actor_t sibling = actor_start(note_call, 1);
    FILE *standard = stderr;
    if (variant == 0) {
        stderr = stream;
        perror("text");
        stderr = standard;
    } else if (variant == 1) {
        rewind(stream);
    } else {
        EXPECT_OK(variant == 2   ? fseek(stream, 0, SEEK_SET)
                  : variant == 3 ? ftello(stream)
                  : variant == 4 ? fgetpos(stream, &(fpos_t){0})
                                 : setvbuf(stream, NULL, _IONBF, 0));
    }
    EXPECT_EQ(called, 1);
    actor_join(sibling);
    EXPECT_OK(co_workers_destroy(workers));
}
