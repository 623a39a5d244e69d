/* This is the threads library's descriptor. */
#include "debug/descriptor.h"

#include "core/host.h"
#include "launcher/loop/loop.h"
#include "launcher/thread/thread.h"

// clang-format off
// NOLINTBEGIN(bugprone-sizeof-expression)
DESCRIPTOR_DEFINE(
    .host = &env_host,
    .buckets = &thread_ids.buckets,
    .bucket_count = &thread_ids.bucket_count,
    .loops = loops.all,
    .loop_count = &loops.count,
    .thread_size = sizeof(struct thread),
    .loop_size = sizeof(struct loop),
    .fields[THREAD_CO] = PLACE(struct thread, co),
    .fields[THREAD_ID] = PLACE(struct thread, id),
    .fields[THREAD_NEXT] = PLACE(struct thread, next),
    .fields[THREAD_NAME] = PLACE(struct thread, name),
    .fields[THREAD_CPU_TIME] = PLACE(struct thread, cpu_time),
    .fields[THREAD_CARRIER] = PLACE(struct thread, carrier),
    .fields[THREAD_OWN] = PLACE(struct thread, own),
    .fields[THREAD_APART] = PLACE(struct thread, apart),
    .fields[CARRIER_ID] = PLACE(struct carrier, id),
    .fields[CARRIER_CHARGED] = PLACE(struct carrier, charged),
    .fields[LOOP_ENV] = PLACE(struct loop, env),
    .fields[LOOP_CARRIER] = PLACE(struct loop, carrier));
// NOLINTEND(bugprone-sizeof-expression)
// clang-format on
