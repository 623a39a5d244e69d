/* The monitor looks at each busy loop about every millisecond, and sleeps while they all do. It has
 * a loop taken over when one thread keeps it, and spreads the threads over more loops or fewer. */
#ifndef LAUNCHER_LOOP_MONITOR_H
#define LAUNCHER_LOOP_MONITOR_H

/* The main function of carrier_monitor. When another carrier gets that role, this one drives. */
[[noreturn]] void monitor_run(void *unused);

#endif
