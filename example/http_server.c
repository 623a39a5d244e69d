/* Usage: http_server [PORT [WORKERS]]
 * A keep-alive HTTP server with a worker for each core. Try: wrk -c 1000 http://127.0.0.1:PORT/
 * It knows only GET without a body, which is enough to show how work is spread. */
#include "example.h"

#define HELLO(headers)                                                                             \
    "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 14\r\n" headers                \
    "\r\nHello, world!\n"
#define CLOSE "Connection: close\r\n"
#define REFUSAL "HTTP/1.1 501 Not Implemented\r\nContent-Length: 0\r\n" CLOSE "\r\n"

static bool send_text(int fd, const char *text)
{
    size_t length = strlen(text);
    return send(fd, text, length, MSG_NOSIGNAL) == (ssize_t)length;
}

/* Returns whether the connection stays open. */
static bool answer(int fd, const char *request)
{
    bool is_get = strncmp(request, "GET ", 4) == 0;
    if (is_get && strstr(request, " HTTP/1.1\r\n") && !strcasestr(request, "\n" CLOSE))
        return send_text(fd, HELLO(""));
    send_text(fd, is_get ? HELLO(CLOSE) : REFUSAL);
    return false;
}

static void *serve(void *connection)
{
    int fd = (int)(intptr_t)connection;
    char buffer[8192];
    size_t used = 0;
    for (bool open = true; open;) {
        char *end = used ? memmem(buffer, used, "\r\n\r\n", 4) : NULL;
        if (end) {
            end[2] = '\0';
            open = answer(fd, buffer);
            used -= end + 4 - buffer;
            memmove(buffer, end + 4, used); /* The next request may be here already. */
        } else {
            ssize_t length =
                used < sizeof buffer ? recv(fd, buffer + used, sizeof buffer - used, 0) : 0;
            open = length > 0;
            used += length;
        }
    }
    close(fd);
    return NULL;
}

int main(int argc, char **argv)
{
    raise_descriptor_limit();
    co_workers_t *workers;
    check(co_workers_create(&workers, number_argument(argc, argv, 2, 0, 1024)),
          "co_workers_create");
    int listener = listen_on_loopback(number_argument(argc, argv, 1, 0, 65535));

    /* A task stays on the worker that starts it, and connections live long: deal them out evenly.
     */
    stCoRoutineAttr_t attr = {.flags = CO_PINNED};
    for (int fd; (fd = next_connection(listener)) >= 0;) {
        if (co_workers_spawn(workers, NULL, &attr, serve, (void *)(intptr_t)fd))
            close(fd);
        attr.worker = (attr.worker + 1) % co_workers_count(workers);
    }
}
