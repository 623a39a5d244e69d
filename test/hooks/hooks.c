#include "test/hooks/hooks.h"

void await_parked(actor_t task)
{
    co_info_t info;
    do {
        let_others_run();
        EXPECT_OK(co_task_info(task, &info));
        EXPECT(info.state != CO_DONE);
    } while (info.state != CO_BLOCKED);
}
