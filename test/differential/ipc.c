/* System V queues and semaphores, and POSIX message queues. */
#include "test/differential/scenario.h"

#include <mqueue.h>
#include <sys/msg.h>
#include <sys/sem.h>

struct message {
    long type;
    char letter;
};

static void send_message(int queue)
{
    EXPECT_OK(msgsnd(queue, &(struct message){7, 'm'}, 1, 0));
}

static void remove_queue(int queue)
{
    EXPECT_OK(msgctl(queue, IPC_RMID, NULL));
}

SCENARIO(msgrcv_waits_for_a_message_or_the_end_of_the_queue)
{
    int queue = MUST(msgget(IPC_PRIVATE, 0600));
    struct message message = {0};
    EXPECT_FAILS(msgrcv(queue, &message, 1, 0, IPC_NOWAIT), ENOMSG);
    cue(send_message, queue);
    EXPECT_EQ(PARKS(msgrcv(queue, &message, 1, 7, 0)), 1);
    EXPECT_EQ(message.letter, 'm');
    cue(remove_queue, queue);
    EXPECT(PARKS(msgrcv(queue, &message, 1, 0, 0)) == -1 && (errno == EIDRM || errno == EINVAL));
}

static void raise_semaphore(int set)
{
    EXPECT_OK(semop(set, &(struct sembuf){.sem_op = 1}, 1));
}

SCENARIO(semop_waits_for_a_count_or_its_timeout)
{
    int set = MUST(semget(IPC_PRIVATE, 1, 0600));
    struct sembuf take = {.sem_op = -1};
    struct timespec timeout = {0, SHORT_NS};
    cue(raise_semaphore, set);
    EXPECT_OK(PARKS(semop(set, &take, 1)));
    EXPECT_FAILS(PARKS_FOR(SHORT_MS, semtimedop(set, &take, 1, &timeout)), EAGAIN);
    EXPECT_OK(semctl(set, 0, IPC_RMID));
}

static void send_letter(int queue)
{
    EXPECT_OK(mq_send(queue, "a", 1, 3));
}

static void receive_letter(int queue)
{
    char letter = 0;
    EXPECT_EQ(mq_receive(queue, &letter, 1, NULL), 1);
    EXPECT_EQ(letter, 'a');
}

SCENARIO(posix_queue_waits_for_a_message_and_for_room)
{
    char name[32];
    MUST(snprintf(name, sizeof name, "/corun-test-%d", getpid()));
    struct mq_attr shape = {.mq_maxmsg = 1, .mq_msgsize = 1};
    mqd_t queue = MUST(mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &shape));
    EXPECT_OK(mq_unlink(name));
    struct timespec past = {1, 0};
    char letter = 0;
    unsigned priority = 0;
    EXPECT_FAILS(mq_timedreceive(queue, &letter, 1, NULL, &past), ETIMEDOUT);
    cue(send_letter, queue);
    EXPECT_EQ(PARKS(mq_receive(queue, &letter, 1, &priority)), 1);
    EXPECT_EQ(priority, 3);
    send_letter(queue);
    EXPECT_FAILS(mq_timedsend(queue, "b", 1, 0, &past), ETIMEDOUT);
    cue(receive_letter, queue);
    EXPECT_OK(PARKS(mq_send(queue, "b", 1, 0)));
}
