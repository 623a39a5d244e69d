/* libcurl's easy interface against the local web server, with and without TLS. */
#include "test/clients/crowd.h"

#include <curl/curl.h>

static bool secure;

static CURLcode post(CURL *curl, const char *text, int delay_ms, FILE *sink)
{
    char url[64];
    snprintf(url, sizeof url, "%s://localhost:%d/%d", secure ? "https" : "http",
             server_port(secure ? "HTTPS_PORT" : "HTTP_PORT"), delay_ms);
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_URL, url));
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_POSTFIELDS, text));
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_WRITEDATA, sink));
    return curl_easy_perform(curl);
}

static void expect_echo(CURL *curl, const char *text, int delay_ms)
{
    char *reply = NULL;
    size_t size = 0;
    FILE *sink = open_memstream(&reply, &size);
    EXPECT(sink);
    CURLcode result = post(curl, text, delay_ms, sink);
    if (result != CURLE_OK)
        FAIL("libcurl: %s", curl_easy_strerror(result));
    EXPECT_OK(fclose(sink));
    EXPECT(strcmp(reply, text) == 0);
    free(reply);
}

static CURL *open_curl(void)
{
    CURL *curl = curl_easy_init();
    EXPECT(curl);
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_PROXY, ""));
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_IPRESOLVE, CURL_IPRESOLVE_V4));
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_CAINFO, server_setting("SERVER_CERTIFICATE")));
    return curl;
}

static void client(int number)
{
    char name[16];
    CURL *curl = open_curl();
    char *text = big_text(number);
    expect_echo(curl, text, 0);
    free(text);
    snprintf(name, sizeof name, "%d", number);
    crowd_wait_begins(number);
    expect_echo(curl, name, WAIT_MS);
    crowd_wait_ends(number);
    curl_easy_cleanup(curl);
}

SCENARIO_LOOP(libcurl_clients_overlap, 2)
{
    secure = variant;
    EXPECT_OK(curl_global_init(CURL_GLOBAL_DEFAULT));
    crowd_run(client);
    curl_global_cleanup();
}

static CURL *shared;

/* After the reset of a connection that it had reused, libcurl tries to make another. */
static void ask_slowly(void)
{
    CURLcode result = post(shared, "first", WAIT_MS, stdout);
    if (result != CURLE_RECV_ERROR && result != CURLE_COULDNT_CONNECT &&
        result != CURLE_OPERATION_TIMEDOUT)
        FAIL("libcurl: %s", curl_easy_strerror(result));
}

SCENARIO_LOOP(libcurl_drops_a_connection_that_is_cut_short, 2 * CUTS)
{
    secure = variant / CUTS;
    EXPECT_OK(curl_global_init(CURL_GLOBAL_DEFAULT));
    shared = open_curl();
    expect_echo(shared, "hello", 0);
    cut_short(variant % CUTS, ask_slowly);
    expect_echo(shared, "second", 0);
    curl_easy_cleanup(shared);
    curl_global_cleanup();
}
