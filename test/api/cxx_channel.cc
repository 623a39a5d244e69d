/* The channels and select of co_routine.hpp. */
#include "cxx_support.h"

#include <string>
#include <vector>

namespace
{
std::atomic<int> alive;
int moves_until_throw;

/* It is move-only and over-aligned, has no default constructor, and counts its instances. */
struct alignas(128) element {
    int number;

    explicit element(int initial) : number(initial)
    {
        alive++;
    }
    // NOLINTNEXTLINE(bugprone-exception-escape,performance-noexcept-move-constructor)
    element(element &&other) : number(0)
    {
        *this = std::move(other);
        alive++;
    }
    // NOLINTNEXTLINE(bugprone-exception-escape,performance-noexcept-move-constructor)
    element &operator=(element &&other)
    {
        if (moves_until_throw && !--moves_until_throw)
            throw std::runtime_error("move");
        EXPECT_EQ(AS_NUMBER(this) % alignof(element), 0);
        number = other.number;
        other.number = 0;
        return *this;
    }
    ~element()
    {
        EXPECT_LE(0, --alive);
    }
};

void never()
{
    EXPECT(!"the handler is not called");
}

void never_sent(corun::channel_status)
{
    never();
}
} // namespace

/* The runs are on private stacks, a shared stack and workers, without a buffer and with one. */
TEST_LOOP(range_for_receives_every_element_in_order, 6)
{
    co_workers_t *workers = _i / 2 == 2 ? start_workers(2) : nullptr;
    const stCoRoutineAttr_t *attr = stack_kind(_i / 2 == 1);
    corun::channel<int> numbers(_i % 2 * 3);
    corun::channel<element> elements(_i % 2 * 3);
    auto convert = [&] {
        for (int number : numbers)
            EXPECT(elements.send(element(number)));
        elements.close();
    };
    auto count = [&] {
        int seen = 0;
        for (element &each : elements)
            EXPECT_EQ(each.number, ++seen);
        return seen;
    };
    auto converter = corun::spawn(workers, convert, attr);
    auto counter = corun::spawn(workers, count, attr);
    for (int i = 1; i <= 200; i++)
        EXPECT(numbers.send(i));
    numbers.close();
    converter.join();
    EXPECT_EQ(counter.join(), 200);
    EXPECT_EQ(alive.load(), 0);
    if (workers)
        EXPECT_OK(co_workers_destroy(workers));
}

// NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move): a failed send moves back.
TEST(a_failed_send_keeps_its_element)
{
    corun::channel<element> channel;
    element kept(7);
    EXPECT(channel.try_send(std::move(kept)).timed_out());
    EXPECT(channel.send(std::move(kept), milliseconds(1)).timed_out());
    auto send = [&] { return channel.send(std::move(kept)); };
    auto cancelled = corun::spawn(send);
    EXPECT_OK(cancelled.cancel());
    EXPECT_EQ(thrown_by([&] { cancelled.join(); }), ECANCELED);
    auto waiting = corun::spawn(send);
    settle();
    channel.close();
    EXPECT(waiting.join().closed() && send().closed() && channel.recv().closed());
    EXPECT(kept.number == 7 && alive == 1);
}

TEST(select_passes_one_element_and_keeps_the_others)
{
    corun::channel<element> full, roomy(1);
    element first(1), second(2);
    corun::select(corun::on_send(full, std::move(first), never_sent),
                  corun::on_send(roomy, std::move(second), [&](corun::channel_status sent) {
                      note(sent && first.number == 1 && !second.number ? 's' : '!');
                  }));
    auto take = [](corun::received<element> got) { note(got ? '0' + got->number : 'c'); };
    corun::select(corun::on_recv(roomy, take).when(false),
                  corun::on_send(full, std::move(first), never_sent).when(false),
                  corun::on_timeout(hours(1), never),
                  corun::on_timeout(milliseconds(1), [] { note('t'); }));
    corun::select(corun::on_recv(full, take), corun::on_recv(roomy, take));
    auto closer = corun::spawn([&] { roomy.close(); });
    corun::select(corun::on_recv(full, take), corun::on_recv(roomy, take));
    closer.join();
    corun::select(corun::on_send(roomy, std::move(first), [](corun::channel_status sent) {
        note(sent.closed() ? 'c' : '!');
    }));
    EXPECT_NOTES("st2cc");
    EXPECT(first.number == 1 && alive == 2);
}
// NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)

/* Each of the select's three moves throws in turn: two into the cases, and one back. */
TEST_LOOP(a_throwing_move_leaks_nothing, 3)
{
    {
        corun::channel<element> full, roomy(1);
        moves_until_throw = 1;
        EXPECT_EQ(thrown_by([&] { roomy.send(element(1)); }), 'm');
        moves_until_throw = _i + 1;
        auto select = [&] {
            corun::select(corun::on_send(full, element(1), never_sent),
                          corun::on_send(roomy, element(2), never_sent));
        };
        EXPECT_EQ(thrown_by(select), 'm');
        EXPECT_EQ(alive.load(), _i == 2);
    }
    EXPECT_EQ(alive.load(), 0);
}

TEST(a_channel_destroys_what_it_still_holds)
{
    struct unassignable {
        const std::shared_ptr<int> pointer;
    };
    unassignable original{std::make_shared<int>()};
    {
        corun::channel<unassignable> channel(3);
        while (channel.try_send(unassignable(original)))
            continue;
        EXPECT(channel.recv()->pointer == original.pointer);
        EXPECT(channel.send(original));
        EXPECT_EQ(original.pointer.use_count(), 4);
    }
    EXPECT_EQ(original.pointer.use_count(), 1);
}

TEST(a_trivial_element_travels_as_its_own_bytes)
{
    struct alignas(64) wide {
        long numbers[8];
    };
    corun::channel<wide> channel(2);
    wide raw = {{1, 2, 3, 4, 5, 6, 7, 8}};
    EXPECT(channel.try_recv().timed_out());
    EXPECT_OK(co_chan_send(channel.native_handle(), &raw, 0));
    auto got = channel.recv();
    EXPECT(got && got->numbers[7] == 8 && AS_NUMBER(&*got) % 64 == 0);
    EXPECT_EQ(thrown_by([] { corun::channel<wide> huge(SIZE_MAX); }), EINVAL);
}

TEST(select_waits_for_descriptors_and_throws_failures)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    auto readable = [&] { corun::select(corun::on_readable(ends[0], [] { note('r'); })); };
    {
        corun::deadline_guard deadline(milliseconds(1));
        EXPECT_EQ(thrown_by(readable), ETIMEDOUT);
    }
    auto reader = corun::spawn(readable);
    settle();
    corun::select(corun::on_readable(ends[0], never),
                  corun::on_writable(ends[1], [&] { EXPECT_EQ(write(ends[1], "x", 1), 1); }));
    reader.join();
    EXPECT_NOTES("r");
    EXPECT_OK(close(ends[0]));
    EXPECT_EQ(thrown_by(readable), EBADF);
}
