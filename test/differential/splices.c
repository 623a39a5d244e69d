/* sendfile, splice and their kin. */
#include "test/differential/scenario.h"

#include <sys/sendfile.h>
#include <sys/uio.h>

static int pattern_file(void)
{
    int file = temporary_file();
    EXPECT_EQ(pwrite(file, pattern(), BIG, 0), BIG);
    return file;
}

/* qemu-user loses a signal that comes just before a sendfile, so no timer can break that off. */
static void skip_if_emulated(void)
{
    skip_unless(!is_emulated(), "a real kernel");
}

SCENARIO_LOOP(sendfile_waits_until_all_is_sent, STREAM_SOCKETS)
{
    link_t link = link_open(variant);
    int file = pattern_file();
    off64_t offset = 0;
    cue_receive_pattern(link.in, BIG);
    EXPECT_EQ(PARKS(sendfile64(link.out, file, &offset, BIG + 1)), BIG);
    EXPECT(offset == BIG && lseek(file, 0, SEEK_CUR) == 0);
    cue_receive_pattern(link.in, BIG);
    EXPECT_EQ(PARKS(sendfile(link.out, file, NULL, BIG)), BIG);
    EXPECT_EQ(lseek(file, 0, SEEK_CUR), BIG);
    EXPECT(!really_nonblocking(link.out));
}

SCENARIO_LOOP(sendfile_sends_all_of_an_uncached_file, 2)
{
    skip_if_emulated();
    link_t link = link_open(TCP);
    int file = pattern_file();
    EXPECT_OK(fsync(file));
    EXPECT_OK(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED));
    skip_unless(!variant || !fcntl(file, F_SETFL, O_DIRECT), "O_DIRECT in /var/tmp");
    cue_receive_pattern(link.in, BIG);
    EXPECT_EQ(PARKS(sendfile(link.out, file, NULL, BIG)), BIG);
}

SCENARIO(sendfile_times_out_with_its_count)
{
    link_t link = link_open(UNIX_STREAM);
    int file = pattern_file();
    off_t offset = 0;
    set_timeout(link.out, SO_SNDTIMEO, SHORT_MS);
    ssize_t sent = PARKS_UNTIL_SOCKET_TIMEOUT(sendfile(link.out, file, &offset, BIG));
    EXPECT(sent > 0 && sent < BIG && offset == sent);
    receive_pattern(link.in, sent);
}

SCENARIO(sendfile_to_a_pipe_waits_for_room_and_then_returns_short)
{
    skip_if_emulated();
    /* An older kernel goes on until it has sent everything. */
    skip_unless(linux_is_at_least("5.12"), "Linux 5.12");
    link_t link = link_open(PIPE);
    int file = pattern_file();
    cue_receive_pattern(link.in, fill(link.out));
    ssize_t sent = PARKS(sendfile(link.out, file, NULL, BIG));
    EXPECT(sent > 0 && sent < BIG);
    receive_pattern(link.in, sent);
}

SCENARIO_LOOP(splice_waits_for_its_source, ENDING_STREAMS)
{
    link_t source = link_open(variant), sink = link_open(PIPE);
    cue_write(source.out, "hello");
    EXPECT_EQ(PARKS(splice(source.in, NULL, sink.out, NULL, 100, 0)), 5);
    receive_text(sink.in, "hello");
    cue_close(source.out);
    EXPECT_EQ(PARKS(splice(source.in, NULL, sink.out, NULL, 100, 0)), 0);
    EXPECT(!really_nonblocking(source.in) && !really_nonblocking(sink.out));
}

SCENARIO_LOOP(splice_waits_for_its_sink, ENDING_STREAMS - UNIX_STREAM)
{
    link_t source = link_open(PIPE), sink = link_open(UNIX_STREAM + variant);
    send_text(source.out, "hello");
    cue_receive_pattern(sink.in, fill_with_pages(sink.out));
    EXPECT_EQ(PARKS(splice(source.in, NULL, sink.out, NULL, 100, 0)), 5);
    receive_text(sink.in, "hello");
}

SCENARIO(splice_waits_between_a_pipe_and_a_file)
{
    link_t link = link_open(PIPE);
    int file = temporary_file();
    off64_t offset = 10;
    cue_write(link.out, "hello");
    EXPECT_EQ(PARKS(splice(link.in, NULL, file, &offset, 100, 0)), 5);
    EXPECT_EQ(offset, 15);
    offset = 10;
    cue_receive_pattern(link.in, fill(link.out));
    EXPECT_EQ(PARKS(splice(file, &offset, link.out, NULL, 100, 0)), 5);
    receive_text(link.in, "hello");
}

SCENARIO(splice_nonblock_does_not_wait_for_a_pipe)
{
    link_t source = link_open(PIPE), sink = link_open(PIPE);
    struct iovec part = {&(char){0}, 1};
    EXPECT_FAILS(splice(source.in, NULL, sink.out, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    EXPECT_FAILS(tee(source.in, sink.out, 1, SPLICE_F_NONBLOCK), EAGAIN);
    EXPECT_FAILS(vmsplice(source.in, &part, 1, SPLICE_F_NONBLOCK), EAGAIN);
    set_nonblocking(source.in, 1);
    EXPECT_FAILS(splice(source.in, NULL, sink.out, NULL, 1, 0), EAGAIN);
}

SCENARIO(tee_waits_and_leaves_the_data)
{
    link_t source = link_open(PIPE), sink = link_open(PIPE);
    cue_write(source.out, "hello");
    EXPECT_EQ(PARKS(tee(source.in, sink.out, 100, 0)), 5);
    receive_text(source.in, "hello");
    receive_text(sink.in, "hello");
}

SCENARIO(vmsplice_waits_both_ways)
{
    link_t link = link_open(PIPE);
    char buffer[9] = "";
    struct iovec out = {"hello", 5}, in = {buffer, sizeof buffer};
    cue_write(link.out, "abc");
    EXPECT_EQ(PARKS(vmsplice(link.in, &in, 1, 0)), 3);
    EXPECT_TEXT(buffer, "abc");
    cue_receive_pattern(link.in, fill(link.out));
    EXPECT_EQ(PARKS(vmsplice(link.out, &out, 1, 0)), 5);
    receive_text(link.in, "hello");
}
