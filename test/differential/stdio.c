/* stdio on sockets and pipes. */
#include "test/differential/scenario.h"

#include <wchar.h>

char *__fgets_chk(char *, size_t, int, FILE *);
size_t __fread_chk(void *, size_t, size_t, size_t, FILE *);
int __fprintf_chk(FILE *, int, const char *, ...);

static FILE *stream;
static link_t shared;

static void open_stream(int kind, const char *mode)
{
    shared = link_open(kind);
    int fd = *mode == 'r' ? shared.in : shared.out;
    stream = fdopen(fd, mode);
    EXPECT(stream);
    EXPECT_EQ(fileno(stream), fd);
}

enum { LINE_READS = 8 };

/* Reads "hello\n". */
static bool read_line_as(int way, char line[static 8])
{
    char *own = NULL;
    size_t size = 0;
    switch (way) {
    case 0:
        return fgets(line, 8, stream);
    case 1:
        return __fgets_chk(line, 8, 8, stream);
    case 2:
        return fgets_unlocked(line, 8, stream);
    case 3:
        return fread(line, 1, 6, stream) == 6;
    case 4:
        return __fread_chk(line, 8, 1, 6, stream) == 6;
    case 5:
        return fscanf(stream, "%6c", line) == 1;
    case 6:
        if (getline(&own, &size, stream) == 6)
            memcpy(line, own, 6);
        free(own);
        return true;
    default:
        for (int i = 0; i < 6; i++)
            line[i] = (char)(i % 2 ? getc(stream) : getc_unlocked(stream));
        return true;
    }
}

SCENARIO_LOOP(stream_read_waits_for_a_whole_line, LINE_READS)
{
    for (int kind = 0; kind < ENDING_STREAMS; kind++) {
        char line[8] = "";
        expect_case("stdio", kind_names[kind]);
        open_stream(kind, "r");
        cue_write(shared.out, "hel");
        cue_write(shared.out, "lo\n");
        EXPECT(PARKS(read_line_as(variant, line)));
        EXPECT_TEXT(line, "hello\n");
        EXPECT_OK(fclose(stream));
        EXPECT_FAILS(fcntl(shared.in, F_GETFD), EBADF);
    }
}

SCENARIO(stream_reports_timeouts_and_end_of_file)
{
    open_stream(TCP, "r");
    set_timeout(shared.in, SO_RCVTIMEO, SHORT_MS);
    EXPECT_FAILS(PARKS_UNTIL_SOCKET_TIMEOUT(fgetc(stream)), EAGAIN);
    EXPECT(ferror(stream) && !feof(stream));
    clearerr(stream);
    set_timeout(shared.in, SO_RCVTIMEO, 0);
    cue_close(shared.out);
    EXPECT_EQ(PARKS(fgetc(stream)), EOF);
    EXPECT(feof(stream) && !ferror(stream));
    EXPECT_FAILS(ftell(stream), ESPIPE);
}

SCENARIO(wide_stream_read_waits)
{
    wchar_t line[8];
    open_stream(PIPE, "r");
    cue_write(shared.out, "wide\n");
    EXPECT(PARKS(fgetws(line, COUNT(line), stream)));
    EXPECT_OK(wcscmp(line, L"wide\n"));
}

SCENARIO(standard_input_waits)
{
    link_t link = link_open(PIPE);
    MUST(dup2(link.in, STDIN_FILENO));
    cue_write(link.out, "x");
    EXPECT_EQ(PARKS(getchar()), 'x');
}

SCENARIO_LOOP(stream_write_waits_until_all_is_written, ENDING_STREAMS)
{
    open_stream(variant, "w");
    cue_receive_pattern(shared.in, BIG);
    EXPECT(PARKS(fwrite(pattern(), 1, BIG, stream) == BIG && fclose(stream) == 0));
    EXPECT_EQ(read(shared.in, &(char){0}, 1), 0);
}

static bool print_as(int way)
{
    switch (way) {
    case 0:
        return fprintf(stream, "n=%d\n", 42) == 5 && fflush(stream) == 0;
    case 1:
        return __fprintf_chk(stream, 1, "n=%d\n", 42) == 5 && fflush(NULL) == 0;
    case 2:
        return fputs("n=42\n", stream) >= 0 && fclose(stream) == 0;
    case 3:
        return setvbuf(stream, NULL, _IONBF, 0) == 0 && fprintf(stream, "n=%d\n", 42) == 5;
    case 4:
        return setvbuf(stream, NULL, _IOLBF, 0) == 0 && fprintf(stream, "n=%d\n", 42) == 5;
    default:
        return dprintf(shared.out, "n=%d\n", 42) == 5;
    }
}

SCENARIO_LOOP(printing_waits_for_room, 6)
{
    open_stream(UNIX_STREAM, "w");
    cue_receive_pattern(shared.in, fill(shared.out));
    EXPECT(PARKS(print_as(variant)));
    receive_text(shared.in, "n=42\n");
}

static int lines_seen;

static void read_one_line(int number)
{
    (void)number;
    char line[16];
    EXPECT(fgets(line, sizeof line, stream));
    count_add(&lines_seen, !strcmp(line, "first\n") ? 1 : !strcmp(line, "second\n") ? 10 : 100);
}

SCENARIO(two_readers_of_one_stream_get_whole_lines)
{
    open_stream(TCP, "r");
    cue_write(shared.out, "fir");
    cue_write(shared.out, "st\nsec");
    cue_write(shared.out, "ond\n");
    PARKS((actors_run(2, read_one_line), 0));
    EXPECT_EQ(lines_seen, 11);
}

enum { PRINTERS = 2, LINES = 20, LINE = 10000 };

static void print_or_check_lines(int number)
{
    char line[LINE + 2] = "";
    memset(line, 'a' + number, LINE);
    for (int i = 0; number < PRINTERS && i < LINES; i++) {
        EXPECT_EQ(fprintf(stream, "%.5000s%s\n", line, line + 5000), LINE + 1);
        EXPECT_OK(fflush(stream));
    }
    for (int i = 0; number == PRINTERS && i < PRINTERS * LINES; i++) {
        EXPECT_EQ(recv(shared.in, line, LINE + 1, MSG_WAITALL), LINE + 1);
        EXPECT(memcmp(line, line + 1, LINE - 1) == 0 && line[LINE] == '\n');
    }
}

SCENARIO(two_writers_of_one_stream_write_whole_lines)
{
    open_stream(UNIX_STREAM, "w");
    set_option(shared.out, SO_SNDBUF, 4096);
    actors_run(PRINTERS + 1, print_or_check_lines);
}

static void print_second(int number)
{
    (void)number;
    EXPECT(ftrylockfile(stream) != 0);
    count_add(&lines_seen, 1);
    MUST(fputs("second", stream));
}

SCENARIO(flockfile_keeps_other_actors_out)
{
    open_stream(PIPE, "w");
    flockfile(stream);
    actor_t other = actor_start(print_second, 0);
    await_count(&lines_seen, 1);
    let_others_run();
    MUST(fputs("first ", stream));
    funlockfile(stream);
    actor_join(other);
    EXPECT_OK(fclose(stream));
    receive_text(shared.in, "first second");
}

static void use_another_stream(int fd)
{
    FILE *other = fdopen(fd, "w");
    EXPECT(other && fputs("x", other) >= 0);
    EXPECT_OK(fclose(other));
}

SCENARIO(parked_reader_does_not_hold_up_other_streams)
{
    open_stream(PIPE, "r");
    cue(use_another_stream, shared.out);
    EXPECT_EQ(PARKS(fgetc(stream)), 'x');
}
