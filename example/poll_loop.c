/* Tasks inside a program that has its own event loop, here a plain poll. That loop reads standard
 * input, and starts a slow task for each character. */
#include "co_routine.h"

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

static int unfinished;

static void *take(void *character)
{
    usleep(100000); /* parks this task, while the poll loop goes on */
    printf("took %c\n", (char)(intptr_t)character);
    unfinished--;
    return NULL;
}

int main(void)
{
    stCoEpoll_t *loop = co_get_epoll_ct();
    struct pollfd fds[] = {{.fd = STDIN_FILENO, .events = POLLIN}, {.events = POLLIN}};
    struct pollfd *input = &fds[0], *tasks = &fds[1];
    if (co_eventloop_fd(loop, &tasks->fd))
        return 1;

    while (input->fd >= 0 || unfinished) {
        if (poll(fds, 2, -1) < 0 && errno != EINTR)
            return 1;
        if (input->revents) {
            unsigned char character;
            if (read(input->fd, &character, 1) != 1)
                input->fd = -1;
            else if (co_spawn(NULL, NULL, take, (void *)(uintptr_t)character) == 0)
                unfinished++;
        }
        if (tasks->revents)
            co_eventloop_step(loop);
    }
    puts("done");
}
