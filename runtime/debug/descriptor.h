/* Each copy of the runtime publishes a descriptor, from which `corun --list` learns where things
 * are in the process's memory. An ELF note points to it, so it outlives `strip`.
 *
 * The command may be of another release. A field can move freely, but any change to this file, to
 * enum routine_state or to the ROUTINE_ flags needs a new DESCRIPTOR_VERSION. */
#ifndef DEBUG_DESCRIPTOR_H
#define DEBUG_DESCRIPTOR_H

#include "core/table.h"
#include "core/wait.h"

#define DESCRIPTOR_NOTE_NAME "corun"
enum { DESCRIPTOR_VERSION = 1 };

/* The fields from THREAD_ on are only in the threads library. */
// clang-format off
enum field {
    CHUNK_USED,
    CO_ENV, CO_WAIT, CO_STATE, CO_FLAGS, CO_ARG, CO_NAME, CO_VERSION, CO_SWITCHES,
    WAIT_WHAT, WAIT_FD, WAIT_PARKED_AT,
    ENV_THREAD_ID, ENV_SWITCHES, ENV_FIRST_ROUND_AT,
    THREAD_CO, THREAD_ID, THREAD_NEXT, THREAD_NAME, THREAD_CPU_TIME, THREAD_CARRIER, THREAD_OWN,
    THREAD_APART,
    CARRIER_ID, CARRIER_CHARGED,
    LOOP_ENV, LOOP_CARRIER,
    FIELD_COUNT
};
// clang-format on

struct descriptor {
    uint64_t version;
    const struct descriptor *self; /* It differs in a file that is mapped but not loaded. */
    const struct table_roots *table;
    /* These are NULL in libcorun. `*host` is NULL while threads are kernel threads. */
    const void *host, *buckets, *bucket_count, *loops, *loop_count;
    uint32_t routine_size, thread_size, loop_size, slot_bits;
    struct place {
        uint32_t offset, size;
    } fields[FIELD_COUNT];
};

#define PLACE(type, member) {offsetof(type, member), sizeof(((type *)0)->member)}

/* Defines the descriptor and its note. The arguments are further initializers. */
#define DESCRIPTOR_DEFINE(...)                                                                     \
    __attribute__((used)) const struct descriptor runtime_descriptor = {                           \
        .version = DESCRIPTOR_VERSION,                                                             \
        .self = &runtime_descriptor,                                                               \
        .table = &table_roots,                                                                     \
        .routine_size = sizeof(routine_t),                                                         \
        .slot_bits = SLOT_BITS,                                                                    \
        .fields[CHUNK_USED] = PLACE(struct chunk, used),                                           \
        .fields[CO_ENV] = PLACE(routine_t, env),                                                   \
        .fields[CO_WAIT] = PLACE(routine_t, wait),                                                 \
        .fields[CO_STATE] = PLACE(routine_t, state),                                               \
        .fields[CO_FLAGS] = PLACE(routine_t, flags),                                               \
        .fields[CO_ARG] = PLACE(routine_t, arg),                                                   \
        .fields[CO_NAME] = PLACE(routine_t, extra),                                                \
        .fields[CO_VERSION] = PLACE(routine_t, version),                                           \
        .fields[WAIT_PARKED_AT] = PLACE(struct wait, parked_at),                                   \
        .fields[CO_SWITCHES] = PLACE(routine_t, switches),                                         \
        .fields[WAIT_WHAT] = PLACE(struct wait, what),                                             \
        .fields[WAIT_FD] = PLACE(struct wait, fd),                                                 \
        .fields[ENV_THREAD_ID] = PLACE(env_t, thread_id),                                          \
        .fields[ENV_SWITCHES] = PLACE(env_t, switches),                                            \
        .fields[ENV_FIRST_ROUND_AT] = PLACE(env_t, loop.first_round_at),                           \
        __VA_ARGS__};                                                                              \
    __asm__(".pushsection .note.corun, \"a\", %note\n"                                             \
            ".balign 4\n"                                                                          \
            ".long 6, 4, 1\n"                                                                      \
            ".asciz \"" DESCRIPTOR_NOTE_NAME "\"\n"                                                \
            ".balign 4\n"                                                                          \
            ".long runtime_descriptor - .\n"                                                       \
            ".popsection")

#endif
