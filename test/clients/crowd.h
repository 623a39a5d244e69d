/* Runs a client library on many tasks of one thread, and shows that their waits overlap. */
#ifndef TEST_CLIENTS_CROWD_H
#define TEST_CLIENTS_CROWD_H

#include "test/differential/scenario.h"

/* Each client has the server keep it waiting for WAIT_SECONDS, which is WAIT_MS. */
enum { CROWD = 120, WAIT_MS = 500 };
#define WAIT_SECONDS "0.5"

/* Runs CROWD clients. Each connects, makes its slow request between crowd_wait_begins and
 * crowd_wait_ends, and checks its own answers. */
void crowd_run(void (*client)(int));
void crowd_wait_begins(int client);
void crowd_wait_ends(int client);

/* Runs request(), in which the server keeps it waiting for WAIT_MS, on a task whose wait is cut
 * short. Returns once the reply would have come. */
enum { BY_DEADLINE, BY_CANCEL, CUTS };
void cut_short(int how, void (*request)(void));

/* Where test/clients/with-servers has put things. */
const char *server_setting(const char *name);
int server_port(const char *name);

/* BIG letters that differ from client to client, to be freed. */
char *big_text(int client);

#endif
