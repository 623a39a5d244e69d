/* The library lies dormant, and costs nothing, until the process makes a second thread. The child
 * of a fork has one thread, and is dormant again. */
#ifndef LAUNCHER_ENTRY_START_H
#define LAUNCHER_ENTRY_START_H

/* In the child of a fork, once the kernel has its state back. */
void start_over(void);

#endif
