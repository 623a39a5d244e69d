/* libpq against PostgreSQL. */
#include "test/clients/crowd.h"

#include <libpq-fe.h>

static void expect_value(PGconn *connection, const char *query, const char *parameter)
{
    PGresult *result = PQexecParams(connection, query, 1, NULL, &parameter, NULL, NULL, 0);
    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        FAIL("libpq: %s", PQerrorMessage(connection));
    EXPECT(PQntuples(result) == 1 && strcmp(PQgetvalue(result, 0, 0), parameter) == 0);
    PQclear(result);
}

static PGconn *open_postgres(void)
{
    char settings[200];
    snprintf(settings, sizeof settings,
             "host=127.0.0.1 port=%d user=test password=%s dbname=postgres sslmode=disable "
             "gssencmode=disable",
             server_port("POSTGRES_PORT"), server_setting("SERVER_PASSWORD"));
    PGconn *connection = PQconnectdb(settings);
    if (PQstatus(connection) != CONNECTION_OK)
        FAIL("libpq: %s", PQerrorMessage(connection));
    return connection;
}

static void client(int number)
{
    char name[16];
    PGconn *connection = open_postgres();
    snprintf(name, sizeof name, "%d", number);
    crowd_wait_begins(number);
    expect_value(connection, "SELECT $1::text, pg_sleep(" WAIT_SECONDS ")", name);
    crowd_wait_ends(number);
    char *text = big_text(number);
    expect_value(connection, "SELECT $1::text", text);
    free(text);
    PQfinish(connection);
}

SCENARIO(libpq_clients_overlap)
{
    crowd_run(client);
}

static PGconn *shared;

static void expect_failure(const char *query)
{
    PGresult *result = PQexecParams(shared, query, 0, NULL, NULL, NULL, NULL, 0);
    EXPECT_EQ(PQresultStatus(result), PGRES_FATAL_ERROR);
    EXPECT_EQ(PQstatus(shared), CONNECTION_BAD);
    PQclear(result);
}

static void ask_slowly(void)
{
    expect_failure("SELECT 'first', pg_sleep(" WAIT_SECONDS ")");
}

SCENARIO_LOOP(libpq_drops_a_connection_that_is_cut_short, CUTS)
{
    shared = open_postgres();
    cut_short(variant, ask_slowly);
    expect_failure("SELECT 'second'");
    PQreset(shared);
    expect_value(shared, "SELECT $1::text", "third");
    PQfinish(shared);
}
