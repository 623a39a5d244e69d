/* Where this library's messages go: to the log file, or else to the standard error that the program
 * began with, or else to syslog. A program may close any descriptor and reuse its number, so each
 * is checked before every message. */
#ifndef LAUNCHER_ENTRY_MESSAGES_H
#define LAUNCHER_ENTRY_MESSAGES_H

/* This runs when the library is loaded. `path` names the log file, or is NULL. */
void messages_route(const char *path);

#endif
