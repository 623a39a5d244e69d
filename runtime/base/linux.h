/* This is what we use of Linux beyond the headers of 5.10, the oldest that we build with. These
 * numbers and layouts never change, so a binary is the same whichever headers built it. Whether the
 * running kernel has a feature is found out by asking it. */
#ifndef BASE_LINUX_H
#define BASE_LINUX_H

/* These come first, since newer versions of them define some of the same names. */
#include <linux/futex.h>
#include <linux/magic.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* From 424 on, a call has the same number on every processor. */
#undef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#undef SYS_landlock_create_ruleset
#define SYS_landlock_create_ruleset 444
#undef SYS_landlock_restrict_self
#define SYS_landlock_restrict_self 446
#undef SYS_futex_waitv
#define SYS_futex_waitv 449
#undef SYS_futex_wake
#define SYS_futex_wake 454
#undef SYS_futex_wait
#define SYS_futex_wait 455
#undef SYS_futex_requeue
#define SYS_futex_requeue 456
#undef SYS_lsm_set_self_attr
#define SYS_lsm_set_self_attr 460

#undef FUTEX_LOCK_PI2
#define FUTEX_LOCK_PI2 13

#undef PR_SET_SYSCALL_USER_DISPATCH
#define PR_SET_SYSCALL_USER_DISPATCH 59
#undef PR_SYS_DISPATCH_OFF
#define PR_SYS_DISPATCH_OFF 0
#undef PR_SYS_DISPATCH_ON
#define PR_SYS_DISPATCH_ON 1
#undef PR_SET_MDWE
#define PR_SET_MDWE 65
#undef PR_SCHED_CORE
#define PR_SCHED_CORE 62
#undef PR_SCHED_CORE_GET
#define PR_SCHED_CORE_GET 0
#undef PR_SCHED_CORE_SCOPE_THREAD
#define PR_SCHED_CORE_SCOPE_THREAD 0

#undef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#undef CIFS_SUPER_MAGIC
#define CIFS_SUPER_MAGIC 0xFF534D42
#undef SMB2_SUPER_MAGIC
#define SMB2_SUPER_MAGIC 0xFE534D42
#undef CEPH_SUPER_MAGIC
#define CEPH_SUPER_MAGIC 0x00C36400

/* These are the flags of io_uring_enter, which <linux/io_uring.h> spells IORING_ENTER_. */
enum {
    URING_GETEVENTS = 1 << 0,
    URING_EXT_ARG = 1 << 3,
    URING_REGISTERED_RING = 1 << 4,
    URING_EXT_ARG_REG = 1 << 6,
};

/* <linux/io_uring.h> spells these with IORING_. */
enum {
    URING_SETUP_SUBMIT_ALL = 1 << 7,
    URING_SETUP_COOP_TASKRUN = 1 << 8,
    URING_SETUP_SINGLE_ISSUER = 1 << 12,
    URING_SETUP_DEFER_TASKRUN = 1 << 13,
    URING_SETUP_NO_MMAP = 1 << 14,
    URING_SETUP_REGISTERED_FD_ONLY = 1 << 15,
    URING_SETUP_NO_SQARRAY = 1 << 16,
    URING_REGISTER_IOWQ_MAX_WORKERS = 19,
    URING_REGISTER_RING_FDS = 20,
    URING_OP_FUTEX_WAIT = 51,
    URING_ACCEPT_DONTWAIT = 1 << 1,
};

/* This is the kernel's struct io_uring_sqe. */
struct uring_request {
    uint8_t opcode, flags;
    uint16_t priority;
    int32_t fd;
    uint64_t offset, address;
    uint32_t length, operation_flags;
    uint64_t tag, unused, mask, padding;
};

/* This is the kernel's struct io_uring_rsrc_update, which goes with URING_REGISTER_RING_FDS. */
struct uring_registration {
    uint32_t index, reserved;
    uint64_t fd;
};

/* This is the kernel's struct io_uring_getevents_arg, which goes with URING_EXT_ARG. */
struct uring_wait_arg {
    uint64_t sigmask;
    uint32_t sigmask_sz, min_wait_usec;
    uint64_t ts;
};

#endif
