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

static void client(int number)
{
    char settings[200], name[16];
    snprintf(settings, sizeof settings,
             "host=127.0.0.1 port=%d user=test password=%s dbname=postgres sslmode=disable "
             "gssencmode=disable",
             server_port("POSTGRES_PORT"), server_setting("SERVER_PASSWORD"));
    PGconn *connection = PQconnectdb(settings);
    if (PQstatus(connection) != CONNECTION_OK)
        FAIL("libpq: %s", PQerrorMessage(connection));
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
