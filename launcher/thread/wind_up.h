#ifndef LAUNCHER_THREAD_WIND_UP_H
#define LAUNCHER_THREAD_WIND_UP_H

/* The process is about to end. This does what the kernel would for each of its threads. */
void process_wind_up(void);

#endif
