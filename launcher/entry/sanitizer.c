/* gcc's AddressSanitizer refuses to start behind a preloaded library, unless it is told this. */
#include "base/compiler.h"

EXPORT const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
