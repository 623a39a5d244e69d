/* The environment variables that the library reads when it is loaded. libc has not set `environ` by
 * then, so these take the array that it will use. */
#ifndef LAUNCHER_ENTRY_SETTINGS_H
#define LAUNCHER_ENTRY_SETTINGS_H

/* `prefix` is "NAME=". Returns NULL if that is unset or empty, or the program has gained rights. */
const char *setting(char **environment, const char *prefix);

/* Returns 0 for no setting, and -1 if it is no number. */
long setting_number(char **environment, const char *prefix);

/* Under `corun --no-inherit`, this undoes what the command has done to the environment. */
void settings_withdraw(char **environment);

#endif
