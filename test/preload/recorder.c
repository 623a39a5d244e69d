#include "test/preload/recorder.h"

struct record recorded;

void record(int signal UNUSED, siginfo_t *info, void *context UNUSED)
{
    recorded.info = *info;
    recorded.thread = pthread_self();
    recorded.frame = __builtin_frame_address(0);
    pthread_sigmask(SIG_BLOCK, NULL, &recorded.mask);
    recorded.count++;
}
