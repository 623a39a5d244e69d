/* The launcher's own exit statuses, which are those of env(1). */
#ifndef CORUN_LAUNCHER_STATUS_H
#define CORUN_LAUNCHER_STATUS_H

enum { STATUS_FAILED = 125, STATUS_REFUSED = 126, STATUS_NOT_FOUND = 127 };

#endif
