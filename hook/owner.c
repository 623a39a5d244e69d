#include "hook/owner.h"

#include "base/sys.h"
#include "core/table.h"

int owner_thread(void)
{
    static THREAD_LOCAL int thread_id;
    static THREAD_LOCAL spin_t epoch; /* changes at fork, as the id does */
    if (unlikely(epoch != spin_epoch)) {
        thread_id = (int)sys(gettid, 0);
        epoch = spin_epoch;
    }
    return thread_id;
}

uint32_t owner_tag(void)
{
    routine_t *co = routine_peek();
    return co && !(co->flags & ROUTINE_MAIN) ? table_slot(co) : 0;
}
