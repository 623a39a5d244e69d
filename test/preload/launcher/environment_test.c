#include "test/preload/launcher/launcher.h"

#define SHOW_MAPPED "corun grep -m1 libcorun-preload /proc/self/maps"
#define SHORTENED " | sed \"s|$PWD/||g; s/.*/<&>/\""

TEST(the_library_is_found_from_the_real_place_of_the_launcher)
{
    expect(SHOW_MAPPED, 0, "/prefix/lib/libcorun-preload.so");
}

TEST(a_missing_library_is_named)
{
    expect("rm prefix/lib/*; corun true", 126, "/prefix/lib/libcorun-preload.so: No such file");
}

TEST(other_preloads_follow_ours)
{
    expect("LD_PRELOAD='libm.so.6 libc.so.6' corun printenv LD_PRELOAD" SHORTENED, 0,
           "<prefix/lib/libcorun-preload.so:libm.so.6:libc.so.6>");
}

TEST(ours_is_never_listed_twice)
{
    expect("cp prefix/lib/* .; LD_PRELOAD=libm.so.6:./libcorun-preload.so "
           "corun corun printenv LD_PRELOAD" SHORTENED,
           0, "<prefix/lib/libcorun-preload.so:libm.so.6>");
}

TEST(a_prefix_may_hold_a_space)
{
    expect_in("my prefix", SHOW_MAPPED, 0, "/my prefix/lib/libcorun-preload.so");
    expect_in("my prefix", "LD_LIBRARY_PATH=/opt corun corun printenv LD_LIBRARY_PATH" SHORTENED, 0,
              "</opt:my prefix/lib>");
    expect_in("my prefix", "LD_LIBRARY_PATH= corun printenv LD_LIBRARY_PATH" SHORTENED, 0,
              "<my prefix/lib>");
}

TEST(a_prefix_that_the_loader_cannot_take_is_explained)
{
    expect_in("a:b", "corun true", 126, "a colon");
    expect_in("a; b", "corun true", 126, "a space and a semicolon");
    expect_in("$LIB", "corun true", 126, "holds $LIB");
}
