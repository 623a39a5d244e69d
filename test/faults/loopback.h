#ifndef TEST_FAULTS_LOOPBACK_H
#define TEST_FAULTS_LOOPBACK_H

#include "test/api/support.h"

#include <netinet/in.h>

/* Listens on a free port of 127.0.0.1, and gives its address. */
static inline int loopback_listener(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT_OK(bind(fd, (struct sockaddr *)address, sizeof *address));
    EXPECT_OK(listen(fd, SOMAXCONN));
    EXPECT_OK(getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}));
    return fd;
}

#endif
