#ifndef HOOK_FLUSH_H
#define HOOK_FLUSH_H

/* Does the work of fflush(NULL). */
int flush_all(void);

/* A hook calls these before and after a call that takes a FILE off libc's list. */
void flush_close_begin(void);
void flush_close_end(void);

#endif
