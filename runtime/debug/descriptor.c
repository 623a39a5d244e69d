/* This is libcorun's descriptor. */
#include "debug/descriptor.h"

DESCRIPTOR_DEFINE(.host = NULL); // NOLINT(bugprone-sizeof-expression)
