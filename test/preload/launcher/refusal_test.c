#include "launcher/command/machine.h"
#include "test/preload/launcher/launcher.h"

#include <sys/prctl.h>
#include <sys/statvfs.h>

#define PATCH(offset, bytes)                                                                       \
    "printf '" bytes "' | dd of=empty bs=1 seek=" #offset " conv=notrunc status=none; "
#define ADD_SECTION(name) "echo x >x; objcopy --add-section " name "=x empty; "
#define AS_NOBODY "setpriv --reuid=65534 --regid=65534 --clear-groups "
#define RUNS "corun ./empty && echo ran"

TEST(static_programs_are_refused)
{
    expect("corun \"$PROGRAMS/empty-static\"", 126, "statically linked");
    expect("corun \"$PROGRAMS/empty-static-pie\"", 126, "statically linked");
}

TEST(foreign_programs_are_refused)
{
    expect(PATCH(4, "\\001") RUNS, 126, "not a 64-bit program");
    expect(PATCH(18, "\\267") RUNS, 126, "another machine");
    expect(PATCH(16, "\\001") RUNS, 126, "not a program");
    expect("corun \"$PROGRAMS/empty-musl\"", 126, "not glibc's");
}

TEST(go_programs_are_refused)
{
    expect(ADD_SECTION(".note.go.buildid") RUNS, 126, "Go program");
    expect(ADD_SECTION(".go.buildinfo") RUNS, 126, "Go program");
}

TEST(programs_linked_with_libcorun_are_refused)
{
    expect("corun \"$PROGRAMS/empty-libcorun\"", 126, "linked with libcorun");
    expect(ADD_SECTION(".corun.library") RUNS, 126, "linked with libcorun");
}

TEST(damaged_programs_are_refused)
{
    expect("truncate -s 20 empty; " RUNS, 126, "damaged");
    expect("truncate -s 100 empty; " RUNS, 126, "damaged");
    expect(PATCH(39, "\\377") RUNS, 126, "damaged");
}

TEST(a_program_needs_no_section_table)
{
    expect(PATCH(47, "\\377") RUNS, 0, "ran");
}

static void need_privileged_files(void)
{
    const char *folder = getenv("TMPDIR");
    struct statvfs mount;
    EXPECT(statvfs(folder ? folder : "/tmp", &mount) == 0);
    skip_unless(geteuid() == 0 && !(mount.f_flag & ST_NOSUID) &&
                    prctl(PR_GET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL) == 0,
                "root, where setuid files work");
}

TEST(a_change_of_ids_is_refused)
{
    need_privileged_files();
    expect("chown 65534 empty; chmod u+s empty; " RUNS, 126, "is setuid");
    expect("chgrp 65534 empty; chmod g+s empty; " RUNS, 126, "is setgid");
    expect("chmod 4711 empty; " AS_NOBODY RUNS, 126, "is setuid");
    expect("setpriv --egid=65534 --keep-groups " RUNS, 126, "effective ids");
}

TEST(setuid_bits_that_change_nothing_are_accepted)
{
    expect("chmod ug+s empty; " RUNS, 0, "ran");
    need_privileged_files();
    expect("chown 65534 empty; chmod u+s empty; setpriv --no-new-privs " RUNS, 0, "ran");
    expect("echo '#!/bin/true' >empty; chown 65534 empty; chmod u+s empty; " RUNS, 0, "ran");
}

TEST(file_capabilities_are_refused_unless_they_add_nothing)
{
    need_privileged_files();
    expect("setcap cap_net_bind_service=p empty; " AS_NOBODY RUNS, 126, "file capabilities");
    expect("setcap cap_net_bind_service=i empty; " AS_NOBODY RUNS, 0, "ran");
    expect("setcap cap_net_bind_service=ep empty; " RUNS, 0, "ran");
}

TEST(an_unreadable_program_is_refused)
{
    expect(geteuid() ? "chmod 111 empty; " RUNS : "chmod 111 empty; " AS_NOBODY RUNS, 126,
           "cannot be read");
}

TEST(a_kernel_without_dispatch_is_refused)
{
    expect("\"$PROGRAMS/without_dispatch\" " RUNS, 126, "Syscall User Dispatch");
}

TEST(each_lack_of_the_machine_is_named)
{
    EXPECT(!machine_obstacle((struct machine){true, true, true, true}));
    EXPECT(strstr(machine_obstacle((struct machine){false, false, false, false}), "x86-64"));
    EXPECT(strstr(machine_obstacle((struct machine){true, true, false, true}), "FSGSBASE"));
    EXPECT(strstr(machine_obstacle((struct machine){true, true, true, false}), "XSAVE"));
}
