/* Programs written for libco include this header. corun's contexts are private, so it declares
 * nothing but what such programs get through it from the C library. */
#ifndef COCTX_H
#define COCTX_H

#include <stdlib.h>

#endif
