/* The server's standard input is its listening socket. It echoes every byte of a connection, and
 * the first of them says what else to do. */
#ifndef TEST_SOAK_PROTOCOL_H
#define TEST_SOAK_PROTOCOL_H

enum service {
    SERVICE_ECHO = 'e',
    SERVICE_CANCEL = 'c',  /* the echo is cancelled after a moment, and the connection closed */
    SERVICE_FORK = 'f',    /* a child process sends the first reply */
    SERVICE_COMPUTE = 'p', /* it first computes for some milliseconds */
    SERVICE_BLOCK = 'b',   /* it first waits in the kernel for a vfork child */
    SERVICE_RIGHTS = 'r',  /* a thread first changes its own rights */
    SERVICE_QUIT = 'q',    /* exit, with 0 if SIGUSR1 has been handled */
};

#endif
