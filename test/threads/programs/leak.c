/* One thread holds a block until the process exits, and another loses 77 bytes. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

static sem_t holding;
static void *volatile lost;

static void *hold(void *unused)
{
    void *volatile block = malloc(1000);
    sem_post(&holding);
    pause();
    free(block);
    return unused;
}

static void *lose(void *unused)
{
    lost = malloc(77);
    lost = NULL;
    return unused;
}

int main(void)
{
    pthread_t holder, loser;
    return sem_init(&holding, 0, 0) || pthread_create(&holder, NULL, hold, NULL) ||
           sem_wait(&holding) || pthread_create(&loser, NULL, lose, NULL) ||
           pthread_join(loser, NULL);
}
