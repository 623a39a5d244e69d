/* OpenSSL's blocking connections against the local web server. */
#include "test/clients/crowd.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

static SSL_CTX *context;

static void send_request(BIO *connection, const char *text, int delay_ms)
{
    int size = strlen(text);
    MUST(BIO_printf(connection, "POST /%d HTTP/1.1\r\nContent-Length: %d\r\n\r\n", delay_ms, size));
    EXPECT_EQ(BIO_write(connection, text, size), size);
    EXPECT_EQ(BIO_flush(connection), 1);
}

static void expect_echo(BIO *connection, const char *text, int delay_ms)
{
    char line[4096];
    int size = strlen(text);
    send_request(connection, text, delay_ms);
    EXPECT_GE(BIO_gets(connection, line, sizeof line), 1);
    EXPECT_TEXT(line, "HTTP/1.1 200");
    while (strcmp(line, "\r\n") != 0)
        EXPECT_GE(BIO_gets(connection, line, sizeof line), 1);
    for (int done = 0, got; done < size; done += got) {
        got = BIO_read(connection, line, size - done < COUNT(line) ? size - done : COUNT(line));
        EXPECT(got > 0 && memcmp(line, text + done, got) == 0);
    }
}

static void context_open(void)
{
    context = SSL_CTX_new(TLS_client_method());
    EXPECT(context && SSL_CTX_load_verify_file(context, server_setting("SERVER_CERTIFICATE")));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
}

static BIO *open_tls(void)
{
    BIO *connection = BIO_new_buffer_ssl_connect(context);
    EXPECT(connection);
    BIO_set_conn_hostname(connection, "localhost");
    BIO_set_conn_port(connection, server_setting("HTTPS_PORT"));
    BIO_set_conn_ip_family(connection, BIO_FAMILY_IPV4);
    if (BIO_do_handshake(connection) != 1)
        FAIL("OpenSSL: %s", ERR_error_string(ERR_get_error(), NULL));
    return connection;
}

static void client(int number)
{
    char name[16];
    BIO *connection = open_tls();
    snprintf(name, sizeof name, "%d", number);
    crowd_wait_begins(number);
    expect_echo(connection, name, WAIT_MS);
    crowd_wait_ends(number);
    char *text = big_text(number);
    expect_echo(connection, text, 0);
    free(text);
    BIO_free_all(connection);
}

SCENARIO(openssl_clients_overlap)
{
    context_open();
    crowd_run(client);
    SSL_CTX_free(context);
}

static BIO *shared;

static void expect_no_reply(void)
{
    EXPECT_LT(BIO_read(shared, &(char){0}, 1), 1);
    EXPECT(!BIO_should_retry(shared));
}

static void ask_slowly(void)
{
    send_request(shared, "first", WAIT_MS);
    expect_no_reply();
}

SCENARIO_LOOP(openssl_drops_a_connection_that_is_cut_short, CUTS)
{
    context_open();
    shared = open_tls();
    cut_short(variant, ask_slowly);
    expect_no_reply();
    BIO_free_all(shared);
    SSL_CTX_free(context);
}
