/* libmariadb against MariaDB. */
#include "test/clients/crowd.h"

#include <errmsg.h>
#include <mysql.h>

static void expect_value(MYSQL *connection, const char *value, const char *seconds)
{
    char *query;
    MUST(asprintf(&query, "SELECT '%s' AS value, SLEEP(%s)", value, seconds));
    if (mysql_query(connection, query) != 0)
        FAIL("libmariadb: %s", mysql_error(connection));
    free(query);
    MYSQL_RES *result = mysql_store_result(connection);
    EXPECT(result);
    MYSQL_ROW row = mysql_fetch_row(result);
    EXPECT(row && strcmp(row[0], value) == 0);
    mysql_free_result(result);
}

static MYSQL *open_mariadb(void)
{
    MYSQL *connection = mysql_init(NULL);
    EXPECT(connection);
    if (!mysql_real_connect(connection, "127.0.0.1", "test", server_setting("SERVER_PASSWORD"),
                            NULL, server_port("MARIADB_PORT"), NULL, 0))
        FAIL("libmariadb: %s", mysql_error(connection));
    return connection;
}

static void client(int number)
{
    char name[16];
    MYSQL *connection = open_mariadb();
    snprintf(name, sizeof name, "%d", number);
    crowd_wait_begins(number);
    expect_value(connection, name, WAIT_SECONDS);
    crowd_wait_ends(number);
    char *text = big_text(number);
    expect_value(connection, text, "0");
    free(text);
    mysql_close(connection);
}

SCENARIO(libmariadb_clients_overlap)
{
    crowd_run(client);
    mysql_library_end();
}

static MYSQL *shared;

static void ask_slowly(void)
{
    EXPECT(mysql_query(shared, "SELECT 'first', SLEEP(" WAIT_SECONDS ")") != 0);
    EXPECT_EQ(mysql_errno(shared), CR_SERVER_LOST);
}

SCENARIO_LOOP(libmariadb_drops_a_connection_that_is_cut_short, CUTS)
{
    shared = open_mariadb();
    cut_short(variant, ask_slowly);
    EXPECT(mysql_query(shared, "SELECT 'second'") != 0);
    EXPECT_EQ(mysql_errno(shared), CR_SERVER_GONE_ERROR);
    mysql_close(shared);
    mysql_library_end();
}
