/* Everything that a file of scenarios needs. */
#ifndef TEST_DIFFERENTIAL_SCENARIO_H
#define TEST_DIFFERENTIAL_SCENARIO_H

#include "test/differential/support/clocks.h"
#include "test/differential/support/descriptors.h"
#include "test/differential/support/processes.h"
#include "test/differential/support/spellings.h"
#include "test/differential/support/witness.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#endif
