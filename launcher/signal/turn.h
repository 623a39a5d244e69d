/* Each signal that reaches the kernel wakes every thread that watches it for one. So of the threads
 * that sigwait for the same set, only the one whose turn it is watches. */
#ifndef LAUNCHER_SIGNAL_TURN_H
#define LAUNCHER_SIGNAL_TURN_H

#include "base/sys.h"

/* io_sigtimedwait, after waiting for the turn. `deadline` covers both. */
long sigwait_in_turn(signal_set set, siginfo_t *info, int64_t deadline);

void turns_after_fork(void);

#endif
