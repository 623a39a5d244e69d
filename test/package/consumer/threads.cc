// This program's only threads are made inside libstdc++.
#include <cstdio>
#include <thread>
#include <unistd.h>

int main()
{
    std::thread([] { std::puts(gettid() > 1 << 22 ? "a coroutine" : "a kernel thread"); }).join();
}
