/* A crowd of connections that take turns to send, misbehave, and check every byte that comes back.
 * Any wrong byte, early end or long silence ends the process. */
#ifndef TEST_SOAK_CLIENTS_H
#define TEST_SOAK_CLIENTS_H

#include "protocol.h"

#include <netinet/in.h>
#include <stdint.h>

/* The most connections that wait for the server at once. */
enum { MOST_BUSY = 200 };

extern struct totals {
    long turns, bytes, connections, resets, slow_reads, cancels, forks, hold_ups;
} totals;

int64_t now_ms(void);
/* Keeps socket buffers small, so that a slow reader soon blocks the server. */
int small_socket(void);

void clients_begin(const struct sockaddr_in *server, int count);
/* Gives some connections their turn, and reads what has arrived. */
void clients_step(void);
/* Waits for every byte that is owed, and closes them all. */
void clients_end(void);
/* Opens one more connection, for this service, and sends its first byte. */
int clients_ask(enum service service);

#endif
