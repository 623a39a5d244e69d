/* The loader's lock admits every coroutine of the thread that holds it. So dlopen and dlclose note
 * which coroutine has entered. It may then park in a constructor or destructor, and others that
 * call those two functions wait for it. */
#ifndef HOOK_LOADER_H
#define HOOK_LOADER_H

/* Says whether the running coroutine is inside dlopen or dlclose, and others would wait for it. */
bool loader_is_held_by_caller(void);

#endif
