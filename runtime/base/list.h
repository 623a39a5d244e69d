/* This is an intrusive first-in, first-out list whose head is one pointer, and is empty when
 * zeroed. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include "base/compiler.h"

/* The first link's `prev` is the last link. The last link's `next` is NULL. */
struct link {
    struct link *next, *prev;
};

struct list {
    struct link *first; /* This may be read without the lock of the list's owner, as a hint. */
};

INLINE void list_push(struct list *list, struct link *link)
{
    struct link *first = list->first;
    link->next = NULL;
    if (likely(!first)) {
        link->prev = link;
        store_relaxed(&list->first, link);
        return;
    }
    link->prev = first->prev;
    first->prev->next = link;
    first->prev = link;
}

INLINE void list_push_front(struct list *list, struct link *link)
{
    struct link *first = list->first;
    link->next = first;
    link->prev = first ? first->prev : link;
    if (first)
        first->prev = link;
    store_relaxed(&list->first, link);
}

INLINE void list_remove(struct list *list, struct link *link)
{
    struct link *next = link->next;
    if (link == list->first) {
        store_relaxed(&list->first, next);
        if (unlikely(next))
            next->prev = link->prev;
        return;
    }
    link->prev->next = next;
    (next ? next : list->first)->prev = link->prev;
}

/* The body may remove `link`. */
#define list_for_each(name, list)                                                                  \
    for (struct link *name = (list)->first, *name##_next; name && (name##_next = name->next, 1);   \
         name = name##_next)

#endif
