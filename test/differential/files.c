/* Regular files and opening FIFOs. */
#include "test/differential/scenario.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

ssize_t __pread_chk(int, void *, size_t, off_t, size_t);
ssize_t __pread64_chk(int, void *, size_t, off64_t, size_t);
int __open_2(const char *, int);
int __open64_2(const char *, int);
int __openat_2(int, const char *, int);

enum { PIECE = 32 * 1024, OFFSET = 5000, OFFSET_READS = 7 };
static int file, spelling;

static ssize_t read_at_offset(void *buffer)
{
    struct iovec parts[] = {{buffer, 100}, {(char *)buffer + 100, PIECE - 100}};
    switch (spelling) {
    case 0:
        return pread(file, buffer, PIECE, OFFSET);
    case 1:
        return pread64(file, buffer, PIECE, OFFSET);
    case 2:
        return __pread_chk(file, buffer, PIECE, OFFSET, PIECE);
    case 3:
        return __pread64_chk(file, buffer, PIECE, OFFSET, PIECE);
    case 4:
        return preadv(file, parts, 2, OFFSET);
    case 5:
        return preadv64(file, parts, 2, OFFSET);
    case 6:
        return preadv2(file, parts, 2, OFFSET, 0);
    default:
        return read_as(SOCKET_READS + spelling - OFFSET_READS, file, buffer, PIECE, 0);
    }
}

static void read_piece(void)
{
    char buffer[PIECE];
    EXPECT_EQ(lseek(file, OFFSET, SEEK_SET), OFFSET);
    EXPECT_EQ(read_at_offset(buffer), PIECE);
    EXPECT(memcmp(buffer, pattern() + OFFSET, PIECE) == 0);
    EXPECT_EQ(lseek(file, 0, SEEK_CUR), spelling < OFFSET_READS ? OFFSET : OFFSET + PIECE);
}

static void make_file(size_t size)
{
    file = temporary_file();
    EXPECT_EQ(write(file, pattern(), size), size);
    EXPECT_OK(fdatasync(file));
}

static void evict(void)
{
    EXPECT_OK(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED));
}

/* A file system in memory has no cache to miss, and one that refuses RWF_NOWAIT does not tell. */
static bool can_evict(void)
{
    unsigned char resident;
    if (preadv2(file, &(struct iovec){&resident, 1}, 1, 0, RWF_NOWAIT) < 0 && errno != EAGAIN)
        return false;
    evict();
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0);
    EXPECT_OK(mincore(page, 1, &resident));
    EXPECT_OK(munmap(page, 1));
    return !(resident & 1);
}

SCENARIO(read_that_misses_the_cache_parks)
{
    make_file(4 * PIECE);
    for (spelling = 0; spelling < OFFSET_READS + READS - SOCKET_READS; spelling++) {
        expect_case("spelling", (char[]){'a' + spelling, 0});
        if (can_evict())
            expect_parks_unless_done(evict, read_piece);
        read_piece();
    }
}

SCENARIO(read_of_a_partly_cached_file_is_not_short)
{
    static char buffer[BIG];
    make_file(BIG - 10);
    EXPECT_OK(posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM));
    evict();
    EXPECT_EQ(pread(file, buffer, PIECE, 0), PIECE);
    EXPECT_EQ(lseek(file, 0, SEEK_SET), 0);
    EXPECT_EQ(read(file, buffer, BIG), BIG - 10);
    EXPECT(memcmp(buffer, pattern(), BIG - 10) == 0);
    EXPECT_EQ(read(file, buffer, BIG), 0);
}

SCENARIO(o_nonblock_means_nothing_to_a_file)
{
    make_file(4 * PIECE);
    set_nonblocking(file, 1);
    evict();
    spelling = OFFSET_READS;
    read_piece();
}

SCENARIO(file_writes_land_where_they_should)
{
    char text[] = "ab";
    struct iovec parts[] = {{text, 1}, {text + 1, 1}};
    file = temporary_file();
    for (int way = SOCKET_WRITES; way < WRITES; way++)
        EXPECT_EQ(write_as(way, file, text, 2, 0), 2);
    EXPECT_EQ(pwrite(file, text, 2, 8), 2);
    EXPECT_EQ(pwrite64(file, text, 2, 10), 2);
    EXPECT_EQ(pwritev(file, parts, 2, 12), 2);
    EXPECT_EQ(pwritev64(file, parts, 2, 14), 2);
    EXPECT_FAILS(pwrite(file, text, 2, -1), EINVAL);
    EXPECT_FAILS(pread(file, text, 2, -1), EINVAL);
    EXPECT_EQ(lseek(file, 0, SEEK_CUR), 8);
    send_text(MUST(reopen(file, O_WRONLY | O_APPEND | O_SYNC)), "end");
    receive_text(MUST(reopen(file, O_RDONLY)), "ababababababababend");
}

static void dirty(void)
{
    EXPECT_EQ(pwrite(file, pattern(), PIECE, 0), PIECE);
}

static void flush(void)
{
    EXPECT_OK(spelling ? fdatasync(file) : fsync(file));
}

SCENARIO_LOOP(fsync_parks, 2)
{
    file = temporary_file();
    spelling = variant;
    expect_parks_unless_done(dirty, flush);
    EXPECT_FAILS(fsync(link_open(PIPE).in), EINVAL);
    EXPECT_FAILS(fdatasync(900), EBADF);
}

static void write_sync_and_read_back(int number)
{
    char buffer[PIECE];
    int own = temporary_file();
    memcpy(buffer, pattern() + number, PIECE);
    EXPECT_EQ(write(own, buffer, PIECE), PIECE);
    EXPECT_OK(fsync(own));
    EXPECT_OK(posix_fadvise(own, 0, 0, POSIX_FADV_DONTNEED));
    memset(buffer, 0, PIECE);
    EXPECT_EQ(pread(own, buffer, PIECE, 0), PIECE);
    EXPECT(memcmp(buffer, pattern() + number, PIECE) == 0);
}

SCENARIO(more_file_work_than_helpers_all_gets_done)
{
    actors_run(24, write_sync_and_read_back);
}

SCENARIO(devices_that_cannot_be_polled_work)
{
    static char buffer[BIG];
    EXPECT_EQ(read(MUST(open("/dev/zero", O_RDONLY)), buffer, BIG), BIG);
    EXPECT_EQ(read(MUST(open("/dev/null", O_RDONLY)), buffer, BIG), 0);
    EXPECT_EQ(write(MUST(open("/dev/null", O_WRONLY)), buffer, BIG), BIG);
    EXPECT_GE(read(MUST(open("/proc/self/status", O_RDONLY)), buffer, BIG), 100);
    EXPECT_TEXT(buffer, "Name:");
}

static int open_as(int way, const char *path, int flags)
{
    switch (way) {
    case 0:
        return open(path, flags);
    case 1:
        return open64(path, flags);
    case 2:
        return openat(AT_FDCWD, path, flags);
    case 3:
        return openat64(AT_FDCWD, path, flags);
    case 4:
        return __open_2(path, flags);
    case 5:
        return __open64_2(path, flags);
    default:
        return __openat_2(AT_FDCWD, path, flags);
    }
}

static int other_end;

static void open_other_end(int flags)
{
    other_end = MUST(reopen(file, flags));
}

SCENARIO_LOOP(opening_a_fifo_waits_for_the_other_end, 7)
{
    char path[32];
    file = temporary_fifo();
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    EXPECT_FAILS(open_as(variant, path, O_WRONLY | O_NONBLOCK), ENXIO);
    for (int writing = 0; writing < 2; writing++) {
        cue(open_other_end, writing ? O_RDONLY : O_WRONLY);
        int fd = MUST(PARKS(open_as(variant, path, writing ? O_WRONLY : O_RDONLY)));
        link_t link = writing ? (link_t){other_end, fd} : (link_t){fd, other_end};
        EXPECT(!really_nonblocking(fd) && !really_nonblocking(other_end));
        send_text(link.out, "hello");
        receive_text(link.in, "hello");
        link_close(link);
    }
}

SCENARIO(open_passes_on_its_mode_and_errors)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/tmp/corun-test-%d-%lld", getpid(), (long long)now_ns());
    EXPECT_FAILS(open(path, O_RDONLY), ENOENT);
    umask(0);
    int fd = MUST(open(path, O_WRONLY | O_CREAT | O_EXCL, 0640));
    EXPECT_OK(unlink(path));
    EXPECT_OK(fstat(fd, &status));
    EXPECT_EQ(status.st_mode, S_IFREG | 0640);
    EXPECT(!really_nonblocking(fd));
}

SCENARIO(fopen_of_a_fifo_waits_for_the_other_end)
{
    char path[32];
    file = temporary_fifo();
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    cue(open_other_end, O_WRONLY);
    FILE *stream = PARKS(fopen(path, "r"));
    EXPECT(stream);
    cue_write(other_end, "x");
    EXPECT_EQ(PARKS(fgetc(stream)), 'x');
    EXPECT_OK(fclose(stream));
}
