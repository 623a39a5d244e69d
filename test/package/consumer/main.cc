/* A user's program with both C++ headers. */
#include "co_routine.hpp"
#include "co_routine_specific.h"

#include <cstdio>

struct greeting {
    const char *text;
};
static CO_ROUTINE_SPECIFIC(greeting, own);

static const char *greet()
{
    own->text = "parked";
    co_sleep(CO_MSEC(1));
    return own->text;
}

int main()
{
    try {
        std::puts(corun::spawn(greet).join());
        return 0;
    } catch (...) {
        return 1;
    }
}
