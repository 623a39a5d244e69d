#include "launcher/command/program.h"

#include "launcher/command/binary.h"
#include "launcher/command/privilege.h"
#include "launcher/command/status.h"

#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel's limits: how much of a #! line it reads, and how many scripts it goes through. */
enum { HEAD_SIZE = 256, MAX_SCRIPTS = 5 };

static int status_for(int error)
{
    return error == ENOENT || error == ENOTDIR ? STATUS_NOT_FOUND : STATUS_REFUSED;
}

/* Sets errno as execve would. */
static bool is_executable(const char *path)
{
    struct stat file;
    if (stat(path, &file))
        return false;
    errno = EACCES;
    return S_ISREG(file.st_mode) && faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0;
}

const char *program_find(const char *name)
{
    static char path[PATH_MAX];
    if (strchr(name, '/')) {
        if (!is_executable(name))
            err(status_for(errno), "%s", name);
        return name;
    }

    bool denied = false;
    const char *entry = getenv("PATH");
    if (!entry)
        entry = "/bin:/usr/bin";
    while (*name) {
        int length = (int)strcspn(entry, ":");
        int size = length ? snprintf(path, sizeof path, "%.*s/%s", length, entry, name)
                          : snprintf(path, sizeof path, "./%s", name);
        if (size < PATH_MAX) {
            if (is_executable(path))
                return path;
            denied |= errno == EACCES;
        }
        if (!entry[length])
            break;
        entry += length + 1;
    }
    if (denied)
        errx(STATUS_REFUSED, "%s: %s", name, strerror(EACCES));
    errx(STATUS_NOT_FOUND, "%s: command not found", name);
}

/* execvp gives the shell any file that the kernel does not recognise. */
static const char *interpreter_in(char *head)
{
    if (strncmp(head, "#!", 2) != 0)
        return _PATH_BSHELL;
    char *name = head + 2 + strspn(head + 2, " \t");
    name[strcspn(name, " \t\n")] = '\0';
    return *name ? name : _PATH_BSHELL;
}

static const char *sentence(const char *obstacle, const char *program, const char *file)
{
    static char text[2 * HEAD_SIZE];
    if (file == program)
        snprintf(text, sizeof text, "it %s", obstacle);
    else
        snprintf(text, sizeof text, "its interpreter %s %s", file, obstacle);
    return text;
}

const char *program_obstacle(const char *path)
{
    char heads[MAX_SCRIPTS + 1][HEAD_SIZE + 1] = {{0}};
    const char *file = path;
    for (int depth = 0; depth <= MAX_SCRIPTS; depth++) {
        char *head = heads[depth];
        int fd = open(file, O_RDONLY | O_CLOEXEC);
        /* The kernel can run a binary that its user cannot read. */
        bool readable = fd >= 0 && read(fd, head, HEAD_SIZE) >= 0;
        if (!readable || memcmp(head, ELFMAG, SELFMAG) == 0) {
            const char *obstacle = readable ? binary_obstacle(fd) : NULL;
            if (obstacle == binary_is_damaged)
                errx(STATUS_REFUSED, "cannot run %s: %s", path, sentence(obstacle, path, file));
            if (fd >= 0)
                close(fd);
            obstacle = obstacle ? obstacle : privilege_obstacle(file);
            return obstacle ? sentence(obstacle, path, file) : NULL;
        }
        close(fd);
        file = interpreter_in(head);
        if (!is_executable(file))
            err(status_for(errno), "%s: interpreter %s", path, file);
    }
    errx(STATUS_REFUSED, "cannot run %s: it has too many levels of #! interpreters", path);
}

void program_exec(const char *path, char **argv)
{
    execvp(path, argv);
    err(status_for(errno), "%s", path);
}
