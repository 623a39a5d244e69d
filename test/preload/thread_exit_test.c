/* What a thread tells the kernel to do when it ends. */
#include "test/preload/support.h"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

THREAD(set_robust_list_of_wrong_size)
{
    struct robust_list_head *before, *after, other = {.list.next = &other.list};
    size_t size;
    EXPECT(syscall(SYS_get_robust_list, 0, &before, &size) == 0);
    EXPECT_ERROR(syscall(SYS_set_robust_list, &other, size + 1), EINVAL);
    EXPECT(syscall(SYS_get_robust_list, 0, &after, &size) == 0 && after == before);
    return NULL;
}

TEST(set_robust_list_checks_its_size)
{
    finish(start(set_robust_list_of_wrong_size, NULL));
}

THREAD(get_own_word)
{
    int *word = NULL;
    EXPECT(prctl(PR_GET_TID_ADDRESS, &word) == 0 && *word);
    return word;
}

TEST(each_thread_has_a_word_of_its_own_to_be_cleared)
{
    int *before;
    skip_unless(prctl(PR_GET_TID_ADDRESS, &before) == 0, "PR_GET_TID_ADDRESS");
    EXPECT(finish(start(get_own_word, NULL)) != before && get_own_word(NULL) == before);
}

static atomic_int word;
static atomic_bool word_is_set;

THREAD(end_with_another_word)
{
    syscall(SYS_set_tid_address, &word);
    word_is_set = true;
    sleep_ms(SETTLE_MS);
    return NULL;
}

/* From 2.43 on, glibc's own word is like this one: it does not hold the thread's id. */
TEST(a_wait_on_that_word_ends_whatever_it_holds)
{
    word = 1;
    start(end_with_another_word, NULL);
    AWAIT(word_is_set);
    /* A process that has changed its ids cannot ask /proc whether memory is shared. */
    EXPECT(getuid() != 0 || setuid(NOBODY) == 0);
    while (word)
        syscall(SYS_futex, &word, FUTEX_WAIT, 1, NULL);
}
