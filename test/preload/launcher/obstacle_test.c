#include "launcher/command/machine.h"
#include "test/preload/launcher/launcher.h"

#include <sys/prctl.h>
#include <sys/statvfs.h>

#define PATCH(offset, bytes)                                                                       \
    "printf '" bytes "' | dd of=empty bs=1 seek=" #offset " conv=notrunc status=none; "
#define ADD_SECTION(name) "echo x >x; objcopy --add-section " name "=x empty; "
#define AS_NOBODY "setpriv --reuid=65534 --regid=65534 --clear-groups "
#define RUNS "corun ./empty && echo ran"
#define RUNS_QUIETLY "corun ./empty 2>errors && ! grep . errors && echo ran"

TEST(static_programs_run_on_kernel_threads)
{
    expect("corun \"$PROGRAMS/empty-static\"", 0, "statically linked");
    expect("corun \"$PROGRAMS/empty-static-pie\"", 0, "statically linked");
}

/* Whether the kernel can then run these depends on what is installed. */
TEST(foreign_programs_are_left_to_the_kernel)
{
    expect(PATCH(4, "\\001") RUNS "; true", 0, "kernel threads: it is not a 64-bit program");
    expect(PATCH(18, "\\267") RUNS "; true", 0, "kernel threads: it is built for another");
    expect("corun \"$PROGRAMS/empty-musl\"; true", 0, "not glibc's");
}

TEST(go_programs_run_on_kernel_threads)
{
    expect(ADD_SECTION(".note.go.buildid") RUNS, 0, "Go program");
    expect(ADD_SECTION(".go.buildinfo") RUNS, 0, "Go program");
}

TEST(damaged_programs_are_refused)
{
    expect("truncate -s 20 empty; " RUNS, 126, "damaged");
    expect("truncate -s 100 empty; " RUNS, 126, "damaged");
    expect(PATCH(16, "\\001") RUNS, 126, "no program");
    expect(PATCH(39, "\\377") RUNS, 126, "damaged");
}

TEST(a_program_needs_no_section_table)
{
    expect(PATCH(47, "\\377") RUNS_QUIETLY, 0, "ran");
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

TEST(a_program_that_changes_ids_runs_on_kernel_threads)
{
    need_privileged_files();
    expect("chown 65534 empty; chmod u+s empty; " RUNS, 0, "is setuid");
    expect("chgrp 65534 empty; chmod g+s empty; " RUNS, 0, "is setgid");
    expect("chmod 4711 empty; " AS_NOBODY RUNS, 0, "is setuid");
    expect("setpriv --egid=65534 --keep-groups " RUNS, 0, "effective ids");
}

TEST(setuid_bits_that_change_nothing_are_accepted)
{
    expect("chmod ug+s empty; " RUNS_QUIETLY, 0, "ran");
    need_privileged_files();
    expect("chown 65534 empty; chmod u+s empty; setpriv --no-new-privs " RUNS_QUIETLY, 0, "ran");
    expect("echo '#!/bin/true' >empty; chown 65534 empty; chmod u+s empty; " RUNS_QUIETLY, 0,
           "ran");
}

TEST(file_capabilities_mean_kernel_threads_unless_they_add_nothing)
{
    need_privileged_files();
    expect("setcap cap_net_bind_service=p empty; " AS_NOBODY RUNS, 0, "file capabilities");
    expect("setcap cap_net_bind_service=i empty; " AS_NOBODY RUNS_QUIETLY, 0, "ran");
    expect("setcap cap_net_bind_service=ep empty; " RUNS_QUIETLY, 0, "ran");
}

TEST(an_unreadable_program_runs)
{
    expect(geteuid() ? "chmod 111 empty; " RUNS_QUIETLY
                     : "chmod 111 empty; " AS_NOBODY RUNS_QUIETLY,
           0, "ran");
}

TEST(a_kernel_without_dispatch_means_kernel_threads)
{
    expect("\"$PROGRAMS/confined\" no-dispatch \"$BUILT/bin/corun\" \"$PROGRAMS/crowd\" 1", 0,
           "runs on kernel threads");
}

TEST(each_lack_of_the_machine_is_named)
{
    EXPECT(!machine_obstacle((struct machine){true, true, true, true}));
    EXPECT(strstr(machine_obstacle((struct machine){false, false, false, false}), "x86-64"));
    EXPECT(strstr(machine_obstacle((struct machine){true, true, false, true}), "FSGSBASE"));
    EXPECT(strstr(machine_obstacle((struct machine){true, true, true, false}), "XSAVE"));
}
