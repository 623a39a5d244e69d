/* Addresses, control messages and batches of datagrams. */
#include "test/differential/scenario.h"

#include <sys/uio.h>

typedef union {
    struct cmsghdr header;
    char space[4 * CMSG_SPACE(sizeof(int))];
} control_t;

static int to_pass;

static ssize_t send_descriptor(int over, const char *data, size_t size)
{
    control_t control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &to_pass, sizeof to_pass);
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(sizeof(int))};
    return sendmsg(over, &message, 0);
}

/* Stores the descriptor that came, or -1. */
static ssize_t receive_descriptor(int over, size_t size, int flags, int *fd)
{
    char buffer[8192];
    control_t control;
    struct msghdr message = {.msg_iov = &(struct iovec){buffer, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(over, &message, flags);
    *fd = -1;
    if (got > 0 && message.msg_controllen) {
        EXPECT_EQ(message.msg_controllen, CMSG_SPACE(sizeof(int)));
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    }
    return got;
}

static void pass_then_write(int over)
{
    EXPECT_EQ(send_descriptor(over, "fd", 2), 2);
    send_text(over, "after");
}

SCENARIO_LOOP(received_descriptor_parks, STREAMS)
{
    link_t carrier = link_open(UNIX_STREAM), passed = link_open(variant);
    int fd;
    to_pass = passed.in;
    cue(pass_then_write, carrier.out);
    EXPECT_EQ(PARKS(receive_descriptor(carrier.in, 64, 0, &fd)), 2);
    EXPECT_OK(close(passed.in));
    cue_write(passed.out, "x");
    EXPECT_EQ(PARKS(read(fd, &(char){0}, 1)), 1);
}

SCENARIO(short_read_at_a_control_message_does_not_hide_the_rest)
{
    link_t link = link_open(UNIX_STREAM);
    char buffer[64];
    to_pass = temporary_file();
    cue(pass_then_write, link.out);
    EXPECT_EQ(PARKS(read(link.in, buffer, sizeof buffer)), 2);
    EXPECT_EQ(read(link.in, buffer, sizeof buffer), 5);
}

SCENARIO(waitall_keeps_a_descriptor_that_comes_late_and_stops_there)
{
    link_t link = link_open(UNIX_STREAM);
    int fd;
    to_pass = temporary_file();
    send_text(link.out, "abc");
    cue(pass_then_write, link.out);
    EXPECT_EQ(PARKS(receive_descriptor(link.in, 64, MSG_WAITALL, &fd)), 5);
    EXPECT_OK(close(fd));
    receive_text(link.in, "after");
}

static void expect_one_descriptor(int over)
{
    int descriptors = 0;
    for (size_t total = 0; total < BIG;) {
        int fd;
        total += MUST(receive_descriptor(over, 8192, 0, &fd));
        descriptors += fd >= 0;
    }
    EXPECT_EQ(descriptors, 1);
}

SCENARIO(long_sendmsg_passes_its_descriptor_once)
{
    link_t link = link_open(UNIX_STREAM);
    to_pass = temporary_file();
    cue(expect_one_descriptor, link.in);
    EXPECT_EQ(PARKS(send_descriptor(link.out, pattern(), BIG)), BIG);
}

SCENARIO(recvmsg_gives_the_sender_and_flags_after_a_wait)
{
    link_t link = link_open(UDP);
    address_t sender = address_of(link.out), from;
    struct msghdr message = {.msg_name = &from.storage,
                             .msg_namelen = sizeof from.storage,
                             .msg_iov = &(struct iovec){(char[4]){0}, 4},
                             .msg_iovlen = 1};
    cue_write(link.out, "too long");
    EXPECT_EQ(PARKS(recvmsg(link.in, &message, 0)), 4);
    EXPECT_EQ(message.msg_flags, MSG_TRUNC);
    EXPECT_EQ(message.msg_namelen, sender.length);
    EXPECT(memcmp(&from.storage, &sender.storage, sender.length) == 0);
}

enum { BATCH = 3 };
typedef struct {
    struct mmsghdr messages[BATCH];
    struct iovec parts[BATCH];
    char data[BATCH][8];
} batch_t;

static struct mmsghdr *batch_init(batch_t *batch)
{
    for (int i = 0; i < BATCH; i++) {
        strcpy(batch->data[i], "message");
        batch->parts[i] = (struct iovec){batch->data[i], 7};
        batch->messages[i] = (struct mmsghdr){{.msg_iov = &batch->parts[i], .msg_iovlen = 1}, 0};
    }
    return batch->messages;
}

SCENARIO_LOOP(recvmmsg_waits_for_the_whole_batch, KINDS - STREAMS)
{
    link_t link = link_open(STREAMS + variant);
    batch_t batch;
    send_text(link.out, "a");
    cue_write(link.out, "bb");
    cue_write(link.out, "ccc");
    EXPECT_EQ(PARKS(recvmmsg(link.in, batch_init(&batch), BATCH, 0, NULL)), BATCH);
    for (int i = 0; i < BATCH; i++)
        EXPECT(batch.messages[i].msg_len == i + 1U && batch.data[i][0] == 'a' + i);
}

SCENARIO(recvmmsg_can_wait_for_one)
{
    link_t link = link_open(UDP);
    batch_t batch;
    cue_write(link.out, "a");
    EXPECT_EQ(PARKS(recvmmsg(link.in, batch_init(&batch), BATCH, MSG_WAITFORONE, NULL)), 1);
}

SCENARIO(recvmmsg_checks_its_timeout_only_after_a_datagram)
{
    /* qemu-user ignores this timeout. */
    skip_unless(!is_emulated(), "a real kernel");
    link_t link = link_open(UDP);
    batch_t batch;
    struct timespec timeout = {0, 1};
    cue_write(link.out, "a");
    EXPECT_EQ(PARKS(recvmmsg(link.in, batch_init(&batch), BATCH, 0, &timeout)), 1);
    EXPECT(timeout.tv_sec == 0 && timeout.tv_nsec == 0);
}

SCENARIO(recvmmsg_keeps_its_count_on_a_socket_timeout)
{
    link_t link = link_open(UNIX_DGRAM);
    batch_t batch;
    set_timeout(link.in, SO_RCVTIMEO, SHORT_MS);
    send_text(link.out, "a");
    EXPECT_EQ(PARKS_UNTIL_SOCKET_TIMEOUT(recvmmsg(link.in, batch_init(&batch), BATCH, 0, NULL)), 1);
}

SCENARIO(sendmmsg_waits_for_the_whole_batch)
{
    link_t link = link_open(UNIX_DGRAM);
    batch_t batch;
    cue_receive_pattern(link.in, fill(link.out));
    EXPECT_EQ(PARKS(sendmmsg(link.out, batch_init(&batch), BATCH, 0)), BATCH);
    for (int i = 0; i < BATCH; i++) {
        EXPECT_EQ(batch.messages[i].msg_len, 7);
        receive_text(link.in, "message");
    }
}
