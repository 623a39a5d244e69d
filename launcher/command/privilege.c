#include "launcher/command/privilege.h"

#include <endian.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SO_NO_PRELOAD ", so the loader would ignore LD_PRELOAD"

/* The rule of capabilities(7), for a user other than root. */
static bool gains_capabilities(const char *path)
{
    struct vfs_ns_cap_data file = {0};
    if (getxattr(path, "security.capability", &file, sizeof file) <= 0)
        return false;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct own[_LINUX_CAPABILITY_U32S_3] = {{0}};
    syscall(SYS_capget, &header, own);
    for (int i = 0; i < VFS_CAP_U32; i++)
        if (file.data[i].permitted || (le32toh(file.data[i].inheritable) & own[i].inheritable))
            return true;
    return le32toh(file.magic_etc) & VFS_CAP_FLAGS_EFFECTIVE;
}

const char *privilege_obstacle(const char *path)
{
    if (geteuid() != getuid() || getegid() != getgid())
        return "would start with effective ids that are not the real ones" SO_NO_PRELOAD;

    struct stat file;
    struct statvfs mount;
    if (stat(path, &file) || (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
        return NULL;
    /* An inherited seccomp filter may end the command for prctl, so that comes last. */
    if (file.st_mode & (S_ISUID | S_ISGID) && prctl(PR_GET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL) != 1) {
        if ((file.st_mode & S_ISUID) && file.st_uid != getuid())
            return "is setuid" SO_NO_PRELOAD;
        if ((file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP) && file.st_gid != getgid())
            return "is setgid" SO_NO_PRELOAD;
    }
    if (getuid() != 0 && gains_capabilities(path))
        return "has file capabilities" SO_NO_PRELOAD;
    return NULL;
}
