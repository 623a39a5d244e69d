/* Credentials, namespaces, sandboxes and other state that the kernel keeps for each of its threads.
 * A thread is bound before it changes any, so that the change is its own. */
#ifndef LAUNCHER_PROCESS_RIGHTS_H
#define LAUNCHER_PROCESS_RIGHTS_H

#include "launcher/thread/handler.h"

/* This serves a call that always changes such state. */
call_handler rights_call;
/* This serves setuid and its kin. */
call_handler ids_call;
call_handler setfsid_call, capset_call, unshare_call, close_range_call, seccomp_call, keyctl_call,
    add_key_call, request_key_call, personality_call, arch_prctl_call;
/* This serves the requests of prctl that are not emulated. */
call_handler rights_prctl_call;

/* Returns why corun cannot work in a process that makes this call, or NULL. */
const char *rights_obstacle(const struct sys_call *call);

#endif
