/* Clients of a Redis server, through hiredis in its blocking mode. */
#include "bench/blocking/flow.h"
#include "bench/harness.h"

#include <hiredis/hiredis.h>

static struct client {
    redisContext *redis;
    flow_t flow;
    long long counter;
} *clients;
static long client_count, requests_each;

static void *increment(void *arg)
{
    struct client *client = arg;
    for (long i = 0; i < requests_each; i++) {
        redisReply *reply = redisCommand(client->redis, "INCR bench:%ld", client - clients);
        REQUIRE(reply && reply->type == REDIS_REPLY_INTEGER);
        /* The first reply tells where an earlier run left the counter. */
        REQUIRE(client->counter == 0 || reply->integer == client->counter + 1);
        client->counter = reply->integer;
        freeReplyObject(reply);
    }
    return NULL;
}

/* Rounds are long, so that starting the flows is a small part of even one. */
enum { REQUESTS_IN_ROUND = 100 };

static void request_step(long rounds)
{
    requests_each = rounds * REQUESTS_IN_ROUND;
    for (long i = 0; i < client_count; i++)
        flow_start(&clients[i].flow, increment, &clients[i]);
    for (long i = 0; i < client_count; i++)
        flow_join(clients[i].flow);
}

BENCH_CASE(hiredis, "PORT CLIENTS")
{
    client_count = size[1];
    clients = bench_array(client_count, sizeof *clients);
    for (long i = 0; i < client_count; i++) {
        clients[i].redis = redisConnect("127.0.0.1", size[0]);
        REQUIRE(clients[i].redis && !clients[i].redis->err);
    }
    bench_time(request_step, client_count * REQUESTS_IN_ROUND);
}
