#include "launcher/loop/trim.h"

#include "launcher/libc/patch.h"
#include "launcher/thread/thread.h"

#include <string.h>

/* Walks up the runtime's frames to the trampoline or the signal frame by which the thread came in.
 * Returns the program's registers there, or NULL. */
static const greg_t *registers_find(struct frame frame, struct rule_cache *rules, const char *top)
{
    while (call_chain_step(rules, &frame, top))
        continue;
    if (frame.pc + 1 == (uintptr_t)sys_gate_sigreturn)
        return ((const ucontext_t *)frame.sp)->uc_mcontext.gregs;
    /* The trampoline keeps their address in rbx. */
    return patch_is_in_trampoline(frame.pc) ? (const greg_t *)frame.bx : NULL;
}

/* A signal may have come anywhere, and the rule of the instruction before need not hold there. */
static bool follows_system_call(const greg_t *registers)
{
    uintptr_t pc = registers[REG_RIP] - SYSCALL_SIZE;
    return unwind_function(unwind_index_at(pc), pc, &(struct function){0}) &&
           !memcmp((const void *)pc, "\x0f\x05", SYSCALL_SIZE);
}

void thread_trim(routine_t *co, struct frame frame, struct rule_cache *rules)
{
    const struct thread *thread = co->arg;
    const struct entry_room *room = &TLS_OF(thread->tls, entry_room);
    char *low = thread->stack.low, *parked = co->ctx.sp;
    char *side_low = room->side_top ? room->side_top - ENTRY_DEPTH : NULL;
    bool on_side = parked > side_low && parked <= room->side_top;
    /* A side stack holds only the frames of the runtime's present call. */
    if (side_low)
        stack_drop_dead_pages(side_low, on_side ? parked : room->side_top);
    if (!low || (!on_side && (parked < low || parked > room->high)))
        return;

    const greg_t *registers = registers_find(frame, rules, on_side ? room->side_top : room->high);
    if (!registers || !follows_system_call(registers))
        return;
    char *sp = (char *)registers[REG_RSP];
    frame =
        (struct frame){.pc = registers[REG_RIP] - 1, .sp = (uintptr_t)sp, .fp = registers[REG_RBP]};
    /* Only the program's frame has a red zone, since ours is in the middle of a call. */
    char *live = on_side ? sp - RED_ZONE : min_of(sp - RED_ZONE, parked);
    if (sp > low && stack_has_dead_pages(low, live) &&
        call_chain_is_whole(rules, frame, room->high))
        stack_drop_dead_pages(low, live);
}
