/* Name lookup. Only localhost and numbers are asked for, so no name server is. */
#include "test/differential/scenario.h"

#include <arpa/inet.h>
#include <netdb.h>

static void expect_address(const char *name, int flags, int port, uint32_t expected)
{
    char service[8];
    struct addrinfo hints = {.ai_flags = flags, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    snprintf(service, sizeof service, "%d", port);
    EXPECT_OK(getaddrinfo(name, service, &hints, &found));
    const struct sockaddr_in *address = (struct sockaddr_in *)found->ai_addr;
    EXPECT_EQ(ntohl(address->sin_addr.s_addr), expected);
    EXPECT_EQ(ntohs(address->sin_port), port);
    freeaddrinfo(found);
}

static void expect_loopback(const struct hostent *host)
{
    uint32_t loopback = htonl(INADDR_LOOPBACK);
    EXPECT(host && host->h_addrtype == AF_INET && host->h_name[0]);
    EXPECT(memcmp(host->h_addr_list[0], &loopback, sizeof loopback) == 0);
}

enum { LOOKUPS = 6 };

static void look_up(int spelling)
{
    char name[] = "localhost", space[2048];
    struct sockaddr_in address = {AF_INET, htons(80), {htonl(INADDR_LOOPBACK)}, {0}};
    struct hostent host, *found = NULL;
    int error;
    if (spelling == 0) {
        expect_address(name, 0, 80, INADDR_LOOPBACK);
        return;
    }
    if (spelling == 1) {
        EXPECT_OK(getnameinfo((struct sockaddr *)&address, sizeof address, space, sizeof space,
                              name, sizeof name, NI_NAMEREQD | NI_NUMERICSERV));
        EXPECT(space[0] && strcmp(name, "80") == 0);
        return;
    }
    if (spelling == 2)
        EXPECT_OK(gethostbyname_r(name, &host, space, sizeof space, &found, &error));
    else if (spelling == 3)
        EXPECT_OK(gethostbyname2_r(name, AF_INET, &host, space, sizeof space, &found, &error));
    else if (spelling == 4)
        EXPECT_OK(gethostbyaddr_r(&address.sin_addr, sizeof address.sin_addr, AF_INET, &host, space,
                                  sizeof space, &found, &error));
    else
        found = gethostbyname(name);
    expect_loopback(found);
}

static int settings;

/* The resolver reads this file during its first lookup. A FIFO makes that wait. */
static void stall_lookups(void)
{
    char path[32];
    settings = temporary_fifo();
    snprintf(path, sizeof path, "/proc/self/fd/%d", settings);
    EXPECT_OK(setenv("RESOLV_HOST_CONF", path, 1));
}

static void resume_lookups(int fifo)
{
    EXPECT_OK(close(MUST(reopen(fifo, O_WRONLY))));
}

SCENARIO_LOOP(lookup_of_localhost_parks, LOOKUPS)
{
    stall_lookups();
    cue(resume_lookups, settings);
    PARKS((look_up(variant), 0));
}

static void sync_a_file(int number)
{
    (void)number;
    int file = temporary_file();
    send_text(file, "hello");
    EXPECT_OK(fsync(file));
}

static void look_up_address(int number)
{
    expect_address("localhost", 0, 1000 + number, INADDR_LOOPBACK);
}

SCENARIO(slow_lookups_do_not_hold_up_file_work)
{
    stall_lookups();
    cue(sync_a_file, 0);
    cue(resume_lookups, settings);
    PARKS((actors_run(20, look_up_address), 0));
}

static void look_up_own_names(int number)
{
    char name[32];
    snprintf(name, sizeof name, "127.0.0.%d", number + 1);
    for (int round = 0; round < 3; round++) {
        expect_address(name, round % 2 ? AI_NUMERICHOST : 0, 1000, INADDR_LOOPBACK + number);
        expect_address("localhost", 0, 2000 + number, INADDR_LOOPBACK);
    }
}

SCENARIO(concurrent_lookups_keep_their_own_answers)
{
    actors_run(40, look_up_own_names);
}

SCENARIO(lookups_report_their_errors)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST}, *found;
    struct hostent host, *result;
    int error = 0;
    EXPECT_EQ(getaddrinfo("localhost", NULL, &hints, &found), EAI_NONAME);
    EXPECT_EQ(getaddrinfo(NULL, NULL, NULL, &found), EAI_NONAME);
    hints = (struct addrinfo){.ai_family = AF_UNIX};
    EXPECT_EQ(getaddrinfo("localhost", NULL, &hints, &found), EAI_FAMILY);
    EXPECT_EQ(gethostbyname_r("localhost", &host, (char[8]){0}, 8, &result, &error), ERANGE);
    EXPECT(!result && error == NETDB_INTERNAL);
}
