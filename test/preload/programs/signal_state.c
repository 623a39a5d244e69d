/* Prints the process id and which standard signals this program started with blocked or ignored. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    sigset_t blocked;
    unsigned long blocked_bits = 0, ignored_bits = 0;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int signal = 1; signal <= SIGSYS; signal++) {
        struct sigaction action;
        sigaction(signal, NULL, &action);
        blocked_bits |= (unsigned long)sigismember(&blocked, signal) << signal;
        ignored_bits |= (unsigned long)(action.sa_handler == SIG_IGN) << signal;
    }
    printf("%d %lx %lx\n", (int)getpid(), blocked_bits, ignored_bits);
    return 0;
}
