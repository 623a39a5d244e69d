#ifndef HOOK_FLUSH_H
#define HOOK_FLUSH_H

/* fflush(NULL). */
int flush_all(void);

#endif
