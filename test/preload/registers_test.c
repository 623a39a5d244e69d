/* A system call changes only rax, rcx and r11, and preemption changes nothing. */
#include "test/preload/support.h"

#ifdef __x86_64__
#include <sys/syscall.h>

#define TEXT(x) #x
#define NUMBER(x) TEXT(x)
#define EACH_VECTOR(line) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" line "\n.endr\n"
#define EACH_REGISTER(line)                                                                        \
    ".set slot, 512\n.irp r,rbx,rdx,rsi,r8,r9,r10,r12,r13,r14,r15\n" line                          \
    "\n.set slot, slot + 8\n.endr\n"

struct state {
    unsigned char vectors[16][32];
    long registers[10];
    long red_zone[16];
};

/* Loads all of `state`, runs `action` with `argument` in rdi, and stores the state back. It first
 * steps over the compiler's own red zone. */
/* clang-format off */
#define AROUND(action, state, argument)                                                            \
    __asm__ volatile(                                                                              \
        "lea -128(%%rsp), %%rsp\npush %%rbp\nmov %%rax, %%rbp\n"                                   \
        EACH_VECTOR("vmovdqu \\n*32(%%rbp), %%ymm\\n")                                             \
        EACH_VECTOR("mov 592+\\n*8(%%rbp), %%rax\nmov %%rax, -128+\\n*8(%%rsp)")                   \
        EACH_REGISTER("mov slot(%%rbp), %%\\r")                                                    \
        action "\n"                                                                                \
        EACH_REGISTER("mov %%\\r, slot(%%rbp)")                                                    \
        EACH_VECTOR("mov -128+\\n*8(%%rsp), %%rax\nmov %%rax, 592+\\n*8(%%rbp)")                   \
        EACH_VECTOR("vmovdqu %%ymm\\n, \\n*32(%%rbp)")                                             \
        "mov %%rbp, %%rax\npop %%rbp\nlea 128(%%rsp), %%rsp\nvzeroupper"                           \
        : : "a"(state), "D"(argument)                                                              \
        : "rbx", "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",        \
          "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",          \
          "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory")
/* clang-format on */

enum { THREADS = 4, RSI = 2 };
static atomic_int arrived;

static struct state pattern(unsigned seed)
{
    struct state state;
    for (size_t i = 0; i < sizeof state; i++)
        ((unsigned char *)&state)[i] = (unsigned char)rand_r(&seed);
    return state;
}

/* Many rounds, since a site may be rewritten after its first use. */
THREAD(call_inline)
{
    struct timespec moment = {0, 100000};
    for (unsigned round = 0; round < 100; round++) {
        struct state before = pattern((unsigned)(long)arg * 1000 + round);
        before.registers[RSI] = 0;
        struct state after = before;
        AROUND(
            "mov $" NUMBER(SYS_nanosleep) ", %%eax\nsyscall\n"
                                          "mov $" NUMBER(
                                              SYS_gettid) ", %%eax\nsyscall\n"
                                                          "xor %%eax, %%eax\nadd $" NUMBER(
                                                              SYS_sched_yield) ", %%eax\nsyscall",
            &after, &moment);
        EXPECT(memcmp(&before, &after, sizeof before) == 0);
    }
    return NULL;
}

TEST(an_inline_syscall_keeps_registers_and_the_red_zone)
{
    skip_unless(__builtin_cpu_supports("avx"), "AVX");
    run_threads(THREADS, call_inline);
}

/* libc's sched_yield is a bare system call. Only a libc that uses AVX needs the upper halves kept;
 * corun/sites_test.c runs this on one, and says so. */
THREAD(call_in_libc)
{
    size_t kept = getenv("LIBC_USES_AVX") ? 32 : 16;
    for (unsigned round = 0; round < 100; round++) {
        struct state before = pattern((unsigned)(long)arg * 1000 + round);
        /* Upper halves that are all zero must stay so too. */
        for (int i = 0; i < COUNT(before.vectors); i++)
            if (round % 3 && (round % 3 == 1 || i != (int)round % COUNT(before.vectors)))
                memset(before.vectors[i] + 16, 0, 16);
        struct state after = before;
        AROUND("call *%%rdi", &after, sched_yield);
        EXPECT(memcmp(before.registers, after.registers, sizeof before.registers) == 0);
        for (int i = 0; i < COUNT(before.vectors); i++)
            EXPECT(memcmp(before.vectors[i], after.vectors[i], kept) == 0);
    }
    return NULL;
}

TEST(a_call_in_libc_keeps_registers)
{
    skip_unless(__builtin_cpu_supports("avx"), "AVX");
    run_threads(THREADS, call_in_libc);
}

THREAD(spin_until_all_arrive)
{
    struct state before = pattern((unsigned)(long)arg), after = before;
    AROUND("lock incl (%%rdi)\n1: cmpl $4, (%%rdi)\njne 1b", &after, &arrived);
    EXPECT(memcmp(&before, &after, sizeof before) == 0);
    return NULL;
}

TEST(preemption_keeps_registers_and_the_red_zone)
{
    static_assert(THREADS == 4, "the loop above compares with 4");
    skip_unless(__builtin_cpu_supports("avx"), "AVX");
    run_threads(THREADS, spin_until_all_arrive);
}

THREAD(read_inline)
{
    char byte = 0;
    long result = SYS_read;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"((long)*(int *)arg), "S"(&byte), "d"(1L)
                     : "rcx", "r11", "memory");
    return (void *)(result == 1 ? byte : result);
}

TEST(an_inline_syscall_blocks_only_its_thread_and_leaves_errno_alone)
{
    int ends[2];
    EXPECT(pipe(ends) == 0);
    pthread_t thread = start(read_inline, ends);
    sleep_ms(SETTLE_MS);
    EXPECT(write(ends[1], "x", 1) == 1 && (long)finish(thread) == 'x');
    errno = 0;
    EXPECT((long)read_inline(&(int){-1}) == -EBADF && errno == 0);
}
#endif
