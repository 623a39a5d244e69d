#ifndef LAUNCHER_THREAD_CALL_NAMES_H
#define LAUNCHER_THREAD_CALL_NAMES_H

/* Returns the name of a system call, or "unknown". */
const char *call_name(long number);

#endif
