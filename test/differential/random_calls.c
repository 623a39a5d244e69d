/* Seeded random sequences of socket calls, whose transcripts must be the same on every stage.
 *
 * A model of what each end holds makes a transcript independent of timing: a call that would wait
 * for ever gets one cue that ends the wait whether it comes before or during the call, and no step
 * begins until the last one's bytes have arrived. */
#include "test/differential/scenario.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

enum { SEEDS = 24, STEPS = 120, MOST = 200, LINE = 80 };

typedef struct {
    int fd;
    int held; /* bytes of a stream, or datagrams, that are ready to be read */
    int low_water;
    bool nonblocking, timed, at_end;
} end_t;

static end_t ends[2];
static int kind, step;
static unsigned seed;
static char transcript[STEPS][LINE];

static int pick(int bound)
{
    return rand_r(&seed) % bound;
}

static end_t *peer(const end_t *end)
{
    return &ends[end == ends];
}

static bool is_stream(void)
{
    return kind < STREAM_SOCKETS;
}

__attribute__((format(printf, 2, 3))) static void record(long result, const char *format, ...)
{
    int error = result < 0 ? errno : 0;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(transcript[step], LINE, format, arguments);
    va_end(arguments);
    snprintf(transcript[step] + length, LINE - length, " = %ld, errno %d", result, error);
}

static unsigned digest(const char *bytes, ssize_t size)
{
    unsigned sum = 0;
    for (ssize_t i = 0; i < size; i++)
        sum = sum * 31 + (unsigned char)bytes[i];
    return sum;
}

/* Loopback TCP may deliver after the call has returned. The library must not see these calls. */
static void settle(const end_t *end)
{
    struct pollfd hang_up = {end->fd, POLLRDHUP, 0};
    for (int queued = -1; kind == TCP && queued < end->held;)
        EXPECT_OK(unseen_syscall(SYS_ioctl, end->fd, FIONREAD, &queued));
    if (end->at_end)
        EXPECT_EQ(unseen_syscall(SYS_ppoll, &hang_up, 1, NULL, NULL, 0), 1);
}

static void connect_anew(void)
{
    static const int kinds[] = {TCP, TCP, UNIX_STREAM, UNIX_STREAM, UNIX_DGRAM, UNIX_PACKET};
    kind = kinds[pick(COUNT(kinds))];
    link_t link = link_open(kind);
    ends[0] = (end_t){.fd = link.in, .low_water = 1};
    ends[1] = (end_t){.fd = link.out, .low_water = 1};
}

static void reconnect(end_t *end)
{
    link_close((link_t){end->fd, peer(end)->fd});
    connect_anew();
    record(0, "new %s", kind_names[kind]);
}

static void shut(end_t *end)
{
    if (kind != UNIX_DGRAM && !peer(end)->at_end) {
        record(shutdown(end->fd, SHUT_WR), "shutdown");
        peer(end)->at_end = true;
    }
}

/* Arranges for at least `size` bytes, or the end of the stream, to arrive during the next call. */
static void cue_arrival(end_t *end, int size)
{
    if (kind != UNIX_DGRAM && pick(12) == 0) {
        cue(shut_output, peer(end)->fd);
        end->at_end = true;
    } else {
        size += pick(MOST);
        cue_send_pattern(peer(end)->fd, size);
        end->held += is_stream() ? size : 1;
    }
}

/* What the end must hold for a blocking receive to return. */
static int wanted(const end_t *end, int size, int flags)
{
    if (!is_stream() || (kind == UNIX_STREAM && (flags & MSG_PEEK)))
        return 1;
    return (flags & MSG_WAITALL) || size < end->low_water ? size : end->low_water;
}

static void receive(end_t *end)
{
    static const int choices[] = {
        0, 0, MSG_PEEK, MSG_WAITALL, MSG_WAITALL, MSG_DONTWAIT, MSG_PEEK | MSG_WAITALL};
    char buffer[MOST];
    int spelling = pick(READS), size = 1 + pick(MOST);
    int flags = spelling < SOCKET_READS ? choices[pick(COUNT(choices))] : 0;
    bool waits = end->held < wanted(end, size, flags) && !end->at_end && !end->nonblocking &&
                 !end->timed && !(flags & MSG_DONTWAIT);
    if (waits)
        cue_arrival(end, size + end->low_water);
    ssize_t got = waits ? PARKS(read_as(spelling, end->fd, buffer, size, flags))
                        : read_as(spelling, end->fd, buffer, size, flags);
    record(got, "%s(%d, %#x) %08x", read_names[spelling], size, flags, digest(buffer, got));
    if (got > 0 && !(flags & MSG_PEEK))
        end->held -= is_stream() ? got : 1;
}

static void send_little(end_t *end)
{
    char buffer[MOST];
    int spelling = pick(WRITES), size = 1 + pick(MOST), flags = pick(2) ? MSG_DONTWAIT : 0;
    if (peer(end)->held > (is_stream() ? 2 * MOST : 4)) {
        receive(peer(end));
        return;
    }
    memcpy(buffer, pattern() + pick(MOST), size);
    ssize_t sent = write_as(spelling, end->fd, buffer, size, flags);
    record(sent, "%s(%d, %#x)", write_names[spelling], size, flags);
    if (sent > 0)
        peer(end)->held += is_stream() ? sent : 1;
}

/* Sends more than fits. How much TCP takes without a reader depends on timing, so it gets one. */
static void send_much(end_t *end)
{
    end_t *reader = peer(end);
    int spelling = pick(WRITES), size = BIG - pick(MOST);
    bool gives_up = end->nonblocking || end->timed;
    if (!is_stream() || reader->held || reader->at_end || reader->low_water > 1 ||
        reader->nonblocking || reader->timed || (gives_up && kind == TCP))
        return;
    if (!gives_up)
        cue_receive_pattern(reader->fd, size);
    ssize_t sent = gives_up ? write_as(spelling, end->fd, pattern(), size, 0)
                            : PARKS(write_as(spelling, end->fd, pattern(), size, 0));
    record(sent, "%s(%d)", write_names[spelling], size);
    if (gives_up)
        receive_pattern(reader->fd, MUST(sent));
}

static void await_input(end_t *end)
{
    int spelling = pick(POLLS), timeout_ms = pick(3) - 1;
    bool waits = timeout_ms < 0 && !end->at_end && end->held < (kind == TCP ? end->low_water : 1);
    if (waits)
        cue_arrival(end, end->low_water);
    record(waits ? PARKS(poll_as(spelling, end->fd, POLLIN, -1, NULL))
                 : poll_as(spelling, end->fd, POLLIN, timeout_ms, NULL),
           "%s(%d)", poll_names[spelling], timeout_ms);
}

static void inspect(end_t *end)
{
    struct pollfd all = {end->fd, POLLIN | POLLOUT | POLLRDHUP, 0};
    int count = poll(&all, 1, 0);
    record(count, "revents %#x, flags %#x", all.revents, fcntl(end->fd, F_GETFL));
}

/* Changes a setting, directly or through a copy, and sometimes keeps the copy instead. */
static void configure(end_t *end)
{
    int copy = MUST(dup(end->fd)), fd = pick(2) ? copy : end->fd, setting = pick(3);
    bool on = pick(3) == 0;
    if (setting == 0) {
        end->nonblocking = on;
        EXPECT_OK(pick(2) ? ioctl(fd, FIONBIO, &(int){on}) : fcntl(fd, F_SETFL, on * O_NONBLOCK));
    } else if (setting == 1) {
        end->timed = on;
        set_timeout(fd, SO_RCVTIMEO, on);
        set_timeout(fd, SO_SNDTIMEO, on);
    } else {
        end->low_water = on ? 2 + pick(MOST) : 1;
        set_option(fd, SO_RCVLOWAT, end->low_water);
    }
    record(close(fd == copy ? end->fd : copy), "setting %d to %d", setting, on);
    end->fd = fd;
}

static void play_sequence(int number)
{
    static void (*const common[])(end_t *) = {receive,     receive,     receive,     receive,
                                              send_little, send_little, send_little, await_input,
                                              inspect,     configure,   configure};
    static void (*const rare[])(end_t *) = {send_much, send_much, shut, reconnect};
    seed = number;
    memset(transcript, 0, sizeof transcript);
    connect_anew();
    for (step = 0; step < STEPS; step++) {
        end_t *end = &ends[pick(2)];
        (pick(8) ? common[pick(COUNT(common))] : rare[pick(COUNT(rare))])(end);
        settle(&ends[0]);
        settle(&ends[1]);
    }
    link_close((link_t){ends[0].fd, ends[1].fd});
}

/* With pthreads alone, a second run on them shows that a transcript does not depend on timing. */
TEST_LOOP(random_socket_calls_give_the_same_transcript, SEEDS)
{
    static char expected[STEPS][LINE];
    stage_play(0, play_sequence, _i);
    memcpy(expected, transcript, sizeof expected);
    for (int stage = stage_count() > 1; stage < stage_count(); stage++) {
        stage_play(stage, play_sequence, _i);
        for (int i = 0; i < STEPS; i++) {
            if (strcmp(transcript[i], expected[i]) != 0)
                FAIL("seed %d, step %d: \"%s\", but on threads \"%s\"", _i, i, transcript[i],
                     expected[i]);
        }
    }
}
