/* What the tests of trimming share: ways to wait with memory in use below the stack pointer. Each
 * takes the function that waits, and returns whether that memory was kept. */
#ifndef TEST_FIBERS_H
#define TEST_FIBERS_H

#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
enum { FIBER_SIZE = 32 << 10, DEPTH = 64 << 10, PATTERN = 0x5a };

typedef void wait_fn(void);
typedef void switch_fn(char *stack, wait_fn *wait);
typedef bool way_fn(wait_fn *wait);

static inline void paint(volatile char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = PATTERN;
}

static inline bool is_painted(const volatile char *bytes, size_t size)
{
    while (size && bytes[size - 1] == PATTERN)
        size--;
    return !size;
}

static inline bool is_resident(uintptr_t address)
{
    unsigned char state = 0;
    return !mincore((void *)(address & -(uintptr_t)getpagesize()), 1, &state) && state & 1;
}

/* Touches DEPTH bytes of stack, and gives the lowest address. */
static OWN_FRAME void go_deep(volatile uintptr_t *lowest)
{
    volatile char bytes[DEPTH];
    paint(bytes, sizeof bytes);
    *lowest = (uintptr_t)bytes; // NOLINT(clang-analyzer-core.StackAddressEscape)
}

static OWN_FRAME bool switch_from_deep(switch_fn *run, char *stack, wait_fn *wait)
{
    volatile char bytes[DEPTH];
    paint(bytes, sizeof bytes);
    run(stack, wait);
    return is_painted(bytes, sizeof bytes);
}

static OWN_FRAME bool switch_to_local_array(switch_fn *run, wait_fn *wait)
{
    char stack[FIBER_SIZE] __attribute__((aligned(16)));
    volatile bool kept = switch_from_deep(run, stack, wait);
    return kept;
}

static void context_make(ucontext_t *context, ucontext_t *back, char *stack, wait_fn *body)
{
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = FIBER_SIZE;
    context->uc_link = back;
    makecontext(context, body, 0);
}

static void run_context(char *stack, wait_fn *wait)
{
    ucontext_t context, back;
    context_make(&context, &back, stack, wait);
    swapcontext(&back, &context);
}

static bool in_local_context(wait_fn *wait)
{
    return switch_to_local_array(run_context, wait);
}

static bool in_static_context(wait_fn *wait)
{
    static char stack[FIBER_SIZE];
    return switch_from_deep(run_context, stack, wait);
}

static wait_fn *handler_wait;

static void wait_in_handler(int number)
{
    (void)number;
    handler_wait();
}

static void run_handler(char *stack, wait_fn *wait)
{
    stack_t alternate = {.ss_size = FIBER_SIZE}, former;
    alternate.ss_sp = stack;
    handler_wait = wait;
    sigaltstack(&alternate, &former);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = wait_in_handler, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    sigaltstack(&former, NULL);
}

static inline bool in_local_signal_stack(wait_fn *wait)
{
    return switch_to_local_array(run_handler, wait);
}

#ifdef __x86_64__
/* The first has unwind tables that lead back to its caller. The second switches in the body of the
 * function that owns the array, so its tables give rising addresses. It keeps a word below that.
 * The third makes `wait` return to the start of a function. By the tables of the function before
 * that, the next frame would be the caller of the array's owner. */
void fiber_call(char *stack, wait_fn *wait);
bool fiber_inline(wait_fn *wait);
bool fiber_jump(wait_fn *wait);
__asm__(".pushsection .text\n"
        ".globl fiber_call, fiber_inline, fiber_jump\n"
        "fiber_call: .cfi_startproc\n"
        "  push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "  mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "  lea 32768(%rdi), %rsp; call *%rsi\n"
        "  leave; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc\n"
        "fiber_inline: .cfi_startproc\n"
        "  push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "  mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "  sub $32768, %rsp; movq $1, (%rsp)\n"
        "  lea 32752(%rsp), %rax; mov %rax, %rsp; call *%rdi\n"
        "  mov -32768(%rbp), %rax\n"
        "  leave; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc\n"
        "fiber_jump: .cfi_startproc\n"
        "  sub $32768, %rsp; .cfi_def_cfa_offset 32776; movq $1, (%rsp)\n"
        "  lea 1f(%rip), %rax; mov %rax, 32752(%rsp)\n"
        "  lea 32752(%rsp), %rax; mov %rax, %rsp; jmp *%rdi; .cfi_endproc\n"
        "  .cfi_startproc; push %rax; .cfi_def_cfa_offset 16; call *%rax; .cfi_endproc\n"
        "1: mov -32760(%rsp), %rax; add $8, %rsp; ret\n"
        ".popsection");

static bool in_local_call(wait_fn *wait)
{
    return switch_to_local_array(fiber_call, wait);
}
#endif

static way_fn *const ways[] = {
    in_local_context, in_static_context,
#ifdef __x86_64__
    in_local_call,    fiber_inline,      fiber_jump,
#endif
};

static ucontext_t suspended, resumer;
static bool suspended_was_kept;

static void stay_suspended(void)
{
    volatile char bytes[FIBER_SIZE / 2];
    paint(bytes, sizeof bytes);
    swapcontext(&suspended, &resumer);
    suspended_was_kept = is_painted(bytes, sizeof bytes);
}

/* Goes deep, and waits while a fiber is suspended in a local array. Here trimming is right. */
static OWN_FRAME bool beside_suspended_fiber(wait_fn *wait, volatile uintptr_t *lowest)
{
    char stack[FIBER_SIZE];
    context_make(&suspended, &resumer, stack, stay_suspended);
    swapcontext(&resumer, &suspended);
    go_deep(lowest);
    wait();
    swapcontext(&resumer, &suspended);
    return suspended_was_kept;
}

#endif
