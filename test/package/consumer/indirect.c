/* Names nothing of corun's, like a program whose plug-ins alone make coroutines. The hooks must be
 * what those plug-ins would find. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
    Dl_info found;
    if (!dladdr(dlsym(RTLD_DEFAULT, "read"), &found))
        return 1;
    puts(strstr(found.dli_fname, "/libc.so") ? "read is libc's" : "read is ours");
    return 0;
}
