#ifndef LAUNCHER_COMMAND_LIST_H
#define LAUNCHER_COMMAND_LIST_H

/* Prints the threads, tasks and loops of the process with this id, and exits. */
[[noreturn]] void list_and_exit(const char *pid_text, bool as_json);

#endif
