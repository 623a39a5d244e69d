/* Proves that a call parks. While the call is under way, a second actor, the witness, notes that it
 * got to run, and then performs the cues that were given beforehand, a pause before each. A call
 * that held the whole thread would either miss the witness or never get its cue.
 * One actor at a time may use this. */
#ifndef TEST_DIFFERENTIAL_WITNESS_H
#define TEST_DIFFERENTIAL_WITNESS_H

#include "test/differential/support/actors.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The timeout of waits that are meant to expire. */
enum { SHORT_MS = 20, SHORT_US = SHORT_MS * 1000, SHORT_NS = SHORT_US * 1000 };

void cue(void (*action)(int), int number);
void cue_write(int fd, const char *text);
void cue_close(int fd);
void cue_signal(int number);

/* Writes, or reads and checks, the first `size` bytes of the pattern. */
void cue_send_pattern(int fd, size_t size);
void cue_receive_pattern(int fd, size_t size);

void witness_start(void);

/* Waits for the cues and keeps errno. Fails if the witness had not run, or if the call took under
 * `least_ms`. */
void witness_confirm(const char *file, int line, int least_ms);

/* Waits for the cues, and tells whether the witness had run. */
bool witness_finish(void);

/* For work handed to a helper thread, which may finish before its caller has had time to park. Over
 * many calls, the thread must not sleep in the kernel without letting the witness run. */
void expect_parks_unless_done(void (*prepare)(void), void (*call)(void));

#ifdef __cplusplus
}
#endif

/* The result of `call`, which must park for at least `least_ms`. */
#define PARKS_FOR(least_ms, call)                                                                  \
    __extension__({                                                                                \
        witness_start();                                                                           \
        __typeof__(call) result_ = (call);                                                         \
        witness_confirm(__FILE__, __LINE__, least_ms);                                             \
        result_;                                                                                   \
    })
#define PARKS(call) PARKS_FOR(0, call)

/* The kernel counts socket timeouts in ticks of up to 10 ms, so they may end one tick early. */
#define PARKS_UNTIL_SOCKET_TIMEOUT(call) PARKS_FOR(SHORT_MS - 10, call)

#endif
