#include "test/preload/blocking_calls.h"

#include "test/preload/support.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <mqueue.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* A waiter uses fds[0], and whoever releases it fds[1]. */
static int fds[2], waited_fd, semaphore_set = -1, message_queue = -1;
static char name[64], fifo[64];
static pid_t child;
static sem_t semaphore;
static aio_context_t aio;

static void make_pipe(void)
{
    EXPECT(pipe(fds) == 0);
}

static void write_line(void)
{
    EXPECT(write(fds[1], "\n", 1) == 1);
}

static bool wait_read(void)
{
    return read(fds[0], &(char){0}, 1) == 1;
}

static bool wait_fgets(void)
{
    char line[4];
    return fgets(line, sizeof line, fdopen(fds[0], "r"));
}

static bool wait_poll(void)
{
    return poll(&(struct pollfd){fds[0], POLLIN, 0}, 1, FAR_MS) == 1;
}

static void make_epoll(void)
{
    make_pipe();
    waited_fd = epoll_create1(0);
    EXPECT(!epoll_ctl(waited_fd, EPOLL_CTL_ADD, fds[0], &(struct epoll_event){.events = EPOLLIN}));
}

static bool wait_epoll(void)
{
    return epoll_wait(waited_fd, &(struct epoll_event){0}, 1, -1) == 1;
}

static void make_semaphore(void)
{
    sem_init(&semaphore, 0, 0);
}

static void make_shared_semaphore(void)
{
    sem_init(&semaphore, 1, 0);
}

static bool wait_semaphore(void)
{
    return sem_wait(&semaphore) == 0;
}

static void post_semaphore(void)
{
    sem_post(&semaphore);
}

static void make_locked_file(void)
{
    fds[0] = temporary_file();
    fds[1] = reopen(fds[0]);
    EXPECT(flock(fds[1], LOCK_EX) == 0);
    EXPECT(fcntl(fds[1], F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0);
}

static bool wait_flock(void)
{
    return flock(fds[0], LOCK_EX) == 0;
}

static bool wait_record_lock(void)
{
    return fcntl(fds[0], F_SETLKW, &(struct flock){.l_type = F_WRLCK}) == 0;
}

static bool wait_description_lock(void)
{
    return fcntl(fds[0], F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK}) == 0;
}

static void unlock_file(void)
{
    EXPECT(close(fds[1]) == 0);
}

static void make_system_v(void)
{
    semaphore_set = semget(IPC_PRIVATE, 1, 0600);
    message_queue = msgget(IPC_PRIVATE, 0600);
    skip_unless(semaphore_set >= 0 && message_queue >= 0, "System V IPC");
}

static bool wait_semop(void)
{
    return semop(semaphore_set, &(struct sembuf){.sem_op = -1}, 1) == 0;
}

static bool wait_msgrcv(void)
{
    struct msgbuf message;
    return msgrcv(message_queue, &message, 1, 0, 0) == 1 && message.mtext[0] == 'x';
}

static void post_system_v(void)
{
    EXPECT(semop(semaphore_set, &(struct sembuf){.sem_op = 1}, 1) == 0);
    EXPECT(msgsnd(message_queue, &(struct msgbuf){1, {'x'}}, 1, 0) == 0);
}

static void make_posix_queue(void)
{
    snprintf(name, sizeof name, "/corun-test-%d", (int)getpid());
    fds[0] = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600,
                     &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 1});
    skip_unless(fds[0] >= 0, "POSIX message queues");
    mq_unlink(name);
}

static bool wait_mq_receive(void)
{
    return mq_receive(fds[0], &(char){0}, 1, NULL) == 1;
}

static void send_to_posix_queue(void)
{
    EXPECT(mq_send(fds[0], "x", 1, 0) == 0);
}

static void submit_aio(void)
{
    make_pipe();
    skip_unless(syscall(SYS_io_setup, 1, &aio) == 0, "kernel AIO");
    struct iocb poll = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = fds[0], .aio_buf = POLLIN};
    EXPECT(syscall(SYS_io_submit, aio, 1, &(struct iocb *){&poll}) == 1);
}

static bool wait_io_getevents(void)
{
    struct io_event event;
    return syscall(SYS_io_getevents, aio, 1, 1, &event, NULL) == 1 && (event.res & POLLIN);
}

static char *map_ring(size_t size, off_t part)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, waited_fd, part);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

static void submit_to_ring(void)
{
    struct io_uring_params ring = {0};
    make_pipe();
    waited_fd = (int)syscall(SYS_io_uring_setup, 1, &ring);
    skip_unless(waited_fd >= 0, "io_uring");
    struct io_uring_sqe poll = {.opcode = IORING_OP_POLL_ADD, .fd = fds[0], .poll_events = POLLIN};
    memcpy(map_ring(sizeof poll, IORING_OFF_SQES), &poll, sizeof poll);
    *(unsigned *)(map_ring(ring.sq_off.array + 4, IORING_OFF_SQ_RING) + ring.sq_off.tail) = 1;
    EXPECT(syscall(SYS_io_uring_enter, waited_fd, 1, 0, 0, NULL, 0) == 1);
}

static bool wait_io_uring(void)
{
    return syscall(SYS_io_uring_enter, waited_fd, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 0;
}

static void make_fifo(void)
{
    strcpy(name, "/tmp/corun-test-XXXXXX");
    EXPECT(mkdtemp(name));
    snprintf(fifo, sizeof fifo, "%.40s/fifo", name);
    EXPECT(mkfifo(fifo, 0600) == 0);
}

static bool wait_open(void)
{
    return open(fifo, O_RDONLY) >= 0;
}

static void open_other_end(void)
{
    EXPECT(open(fifo, O_WRONLY) >= 0);
}

static void exit_after_line(void)
{
    close(fds[1]);
    _exit(wait_read() ? 7 : 1);
}

static void make_child(void)
{
    make_pipe();
    child = start_child(exit_after_line);
}

static bool wait_waitpid(void)
{
    int status;
    return waitpid(-1, &status, 0) == child && WEXITSTATUS(status) == 7;
}

static bool wait_waitid(void)
{
    siginfo_t info;
    return waitid(P_PID, child, &info, WEXITED) == 0 && info.si_status == 7;
}

const struct blocking_call blocking_calls[] = {
    {"read", make_pipe, wait_read, write_line, RESTARTS | CANCELS},
    {"fgets", make_pipe, wait_fgets, write_line, RESTARTS | CANCELS},
    {"poll", make_pipe, wait_poll, write_line, CANCELS},
    {"epoll_wait", make_epoll, wait_epoll, write_line, CANCELS},
    {"sem_wait", make_semaphore, wait_semaphore, post_semaphore, RESTARTS | CANCELS},
    {"shared sem_wait", make_shared_semaphore, wait_semaphore, post_semaphore, RESTARTS | CANCELS},
    {"flock", make_locked_file, wait_flock, unlock_file, RESTARTS},
    {"F_SETLKW", make_locked_file, wait_record_lock, unlock_file, RESTARTS | CANCELS},
    {"F_OFD_SETLKW", make_locked_file, wait_description_lock, unlock_file, RESTARTS | CANCELS},
    {"semop", make_system_v, wait_semop, post_system_v, 0},
    {"msgrcv", make_system_v, wait_msgrcv, post_system_v, CANCELS},
    {"mq_receive", make_posix_queue, wait_mq_receive, send_to_posix_queue, RESTARTS | CANCELS},
    {"io_getevents", submit_aio, wait_io_getevents, write_line, 0},
    {"io_uring_enter", submit_to_ring, wait_io_uring, write_line, 0},
    {"open of a FIFO", make_fifo, wait_open, open_other_end, RESTARTS | CANCELS},
    {"waitpid", make_child, wait_waitpid, write_line, RESTARTS | CANCELS},
    {"waitid", make_child, wait_waitid, write_line, RESTARTS | CANCELS},
};

void blocking_calls_clean_up(void)
{
    semctl(semaphore_set, 0, IPC_RMID);
    msgctl(message_queue, IPC_RMID, NULL);
    if (unlink(fifo) == 0)
        rmdir(name);
}
