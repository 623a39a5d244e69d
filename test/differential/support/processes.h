/* Child processes and signals to test with. */
#ifndef TEST_DIFFERENTIAL_PROCESSES_H
#define TEST_DIFFERENTIAL_PROCESSES_H

#include <signal.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Whether this is qemu-user, which lacks preadv2 and more that every supported kernel has. */
bool is_emulated(void);

/* Whether the kernel is at least this version, such as "5.12". */
bool linux_is_at_least(const char *version);

/* Runs fn(number) in a child, which then exits with 0. */
pid_t child_start(void (*fn)(int), int number);
void child_join(pid_t child);

/* A child that runs prepare(number), unless NULL, before this returns, and then exits with
 * HELD_STATUS once `release` is written to. */
enum { HELD_STATUS = 7 };
typedef struct {
    pid_t pid;
    int release;
} held_child_t;
held_child_t child_hold(void (*prepare)(int), int number);

/* Blocks a signal in the caller and in actors that it starts later, and returns it as a set. */
sigset_t block_signal(int number);

/* Installs a handler, without SA_RESTART, that adds 1 to signals_handled. */
extern int signals_handled;
void count_signal(int number);
void handle_signal(int number, void (*handler)(int));

#ifdef __cplusplus
}
#endif
#endif
