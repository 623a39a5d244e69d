#ifndef HOOK_SIGNAL_H
#define HOOK_SIGNAL_H

/* The mask for a wait on an address that a signal handler may have to end. A handler cannot wake
 * anyone; after REQUEST_CALL the loops wake all such waiters, who look for themselves. */
enum { WOKEN_BY_HANDLERS = 1 << 30 };

#endif
