/* The launcher's own exit statuses, which are those of env(1). */
#ifndef LAUNCHER_COMMAND_STATUS_H
#define LAUNCHER_COMMAND_STATUS_H

enum { STATUS_FAILED = 125, STATUS_REFUSED = 126, STATUS_NOT_FOUND = 127 };

#endif
