/* What the tests of co_routine.hpp share. */
#ifndef TEST_API_CXX_SUPPORT_H
#define TEST_API_CXX_SUPPORT_H

#include "co_routine.hpp"
#include "support.h"

#include <stdexcept>

using std::chrono::hours;
using std::chrono::milliseconds;

/* Gives the first letter of the std::runtime_error, or the code of the std::system_error. */
template <class F> static int thrown_by(F function)
{
    try {
        function();
    } catch (const std::system_error &error) {
        return error.code().value();
    } catch (const std::runtime_error &error) {
        return error.what()[0];
    }
    return 0;
}

#endif
