/* Finds out whether the seccomp filters that the process has inherited allow corun's own calls. */
#ifndef LAUNCHER_ENTRY_SANDBOX_H
#define LAUNCHER_ENTRY_SANDBOX_H

/* Tries the calls in a child process, which a filter may end. Returns NULL, or why corun must step
 * aside. The caller is its process's only thread, and has blocked every signal. */
const char *sandbox_obstacle(void);

#endif
