/* hiredis against redis-server. */
#include "test/clients/crowd.h"

#include <hiredis/hiredis.h>

static redisContext *open_redis(void)
{
    redisContext *redis =
        redisConnectWithTimeout("localhost", server_port("REDIS_PORT"), (struct timeval){15, 0});
    if (!redis || redis->err)
        FAIL("hiredis: %s", redis ? redis->errstr : "out of memory");
    return redis;
}

static void expect_reply(redisReply *reply, int type, const char *text)
{
    EXPECT(reply);
    EXPECT_EQ(reply->type, type);
    EXPECT(!text || strcmp(reply->str, text) == 0);
    freeReplyObject(reply);
}

static void client(int number)
{
    redisContext *redis = open_redis();
    char *text = big_text(number);
    expect_reply(redisCommand(redis, "SET key%d %s", number, text), REDIS_REPLY_STATUS, "OK");
    crowd_wait_begins(number);
    expect_reply(redisCommand(redis, "BLPOP empty " WAIT_SECONDS), REDIS_REPLY_NIL, NULL);
    crowd_wait_ends(number);
    expect_reply(redisCommand(redis, "GETDEL key%d", number), REDIS_REPLY_STRING, text);
    free(text);
    redisFree(redis);
}

SCENARIO(hiredis_clients_overlap)
{
    crowd_run(client);
}

SCENARIO(hiredis_keeps_its_own_timeout)
{
    redisContext *redis = open_redis();
    EXPECT_EQ(redisSetTimeout(redis, (struct timeval){0, SHORT_US}), REDIS_OK);
    EXPECT(!PARKS_UNTIL_SOCKET_TIMEOUT(redisCommand(redis, "BLPOP empty 0")));
    EXPECT(redis->err != 0);
    redisFree(redis);
}

static redisContext *shared;

static void ask_slowly(void)
{
    EXPECT(!redisCommand(shared, "BLPOP empty " WAIT_SECONDS));
}

SCENARIO_LOOP(hiredis_drops_a_connection_that_is_cut_short, CUTS)
{
    shared = open_redis();
    cut_short(variant, ask_slowly);
    EXPECT(!redisCommand(shared, "ECHO second") && shared->err);
    EXPECT_EQ(redisReconnect(shared), REDIS_OK);
    expect_reply(redisCommand(shared, "ECHO third"), REDIS_REPLY_STRING, "third");
    redisFree(shared);
}
