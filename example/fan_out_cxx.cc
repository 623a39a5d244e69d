/* Asks three back ends at once under a deadline. The first answer wins, and the rest are cancelled.
 * Usage: fan_out_cxx [DEADLINE_MS] */
#include "co_routine.hpp"

#include <iostream>
#include <string>

using std::chrono::milliseconds;

/* The sleep stands for a call to another service. */
static std::string ask(const std::string &backend, milliseconds delay)
{
    corun::sleep_for(delay);
    return backend;
}

static std::string first_answer(milliseconds limit)
{
    corun::deadline_guard deadline(limit);
    corun::channel<std::string> answers(3);
    corun::scope scope; /* It comes after all that its tasks use, so it ends before them. */
    scope.spawn([&] { answers.send(ask("far", milliseconds(60000))); });
    scope.spawn([&] { answers.send(ask("near", milliseconds(20))); });
    scope.spawn([&] { answers.send(ask("busy", milliseconds(30000))); });
    std::string answer = *answers.recv();
    scope.cancel();
    return answer;
}

int main(int argc, char **argv)
{
    try {
        milliseconds limit(argc > 1 ? std::stoi(argv[1]) : 10000);
        std::cout << first_answer(limit) << " answered first\n";
    } catch (const std::system_error &error) {
        std::cout << (error.code() == std::errc::timed_out ? "no answer in time" : error.what())
                  << '\n';
    } catch (const std::exception &) {
        std::cerr << "Usage: fan_out_cxx [DEADLINE_MS]\n";
        return 2;
    }
}
