/* libcurl's easy interface against the local web server, with and without TLS. */
#include "test/clients/crowd.h"

#include <curl/curl.h>

static bool secure;

static void expect_echo(CURL *curl, const char *text, int delay_ms)
{
    char url[64], *reply = NULL;
    size_t size = 0;
    FILE *sink = open_memstream(&reply, &size);
    EXPECT(sink);
    snprintf(url, sizeof url, "%s://localhost:%d/%d", secure ? "https" : "http",
             server_port(secure ? "HTTPS_PORT" : "HTTP_PORT"), delay_ms);
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_URL, url));
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_POSTFIELDS, text));
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_WRITEDATA, sink));
    CURLcode result = curl_easy_perform(curl);
    if (result != CURLE_OK)
        FAIL("libcurl: %s", curl_easy_strerror(result));
    EXPECT_OK(fclose(sink));
    EXPECT(strcmp(reply, text) == 0);
    free(reply);
}

static void client(int number)
{
    char name[16];
    CURL *curl = curl_easy_init();
    EXPECT(curl);
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_PROXY, ""));
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_IPRESOLVE, CURL_IPRESOLVE_V4));
    EXPECT_OK(curl_easy_setopt(curl, CURLOPT_CAINFO, server_setting("SERVER_CERTIFICATE")));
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
