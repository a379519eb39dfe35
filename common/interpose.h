/* Symbol interposition, for the libraries that are preloaded into a rank or into rr. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))

/* Returns the next definition of `name`, even in an RTLD_LOCAL library, or NULL. */
void *find_next_symbol(const char *name);

/* Cached find_next_symbol of a declared `function`, cast to that function's type. */
#define NEXT(function)                                                                             \
    __extension__({                                                                                \
        static void *_Atomic cached;                                                               \
        void *symbol = atomic_load_explicit(&cached, memory_order_relaxed);                        \
        if (!symbol)                                                                               \
            atomic_store(&cached, symbol = find_next_symbol(#function));                           \
        (__typeof__(&(function)))symbol;                                                           \
    })
