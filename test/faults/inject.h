/* Makes the runtime's allocations and system calls fail, and counts the memory that it holds. The
 * linker's --wrap puts this between the runtime's objects: see faults.mk. */
#ifndef TEST_FAULTS_INJECT_H
#define TEST_FAULTS_INJECT_H

/* Starting a thread counts as a system call. */
enum fault_kind { FAULT_ALLOCATION, FAULT_SYSTEM_CALL, FAULT_KINDS };

/* From now on, lets `skipped` operations of this kind pass and fails the next `count`. Only system
 * calls that the kernel can refuse are counted. */
void inject_faults(enum fault_kind kind, int skipped, int count);
void inject_nothing(void);

/* Whether anything has been failed since inject_faults. */
bool faults_injected(void);

/* Bytes of the runtime's pool in use, but for the tables that it keeps for good. A stack that is
 * lost shows too, since it keeps its arena alive. */
long bytes_held(void);

#endif
