/* The code that random_moves.py moves in: loops, calls, recursion and a string instruction. */
#include <stddef.h>

enum { CELL_COUNT = 8 };

long cells[CELL_COUNT];
static char block[512];

__attribute__((noinline)) static long mix_value(long value, int depth)
{
    return depth ? mix_value(value * 3 + 1, depth - 1) ^ depth : value % 1009;
}

__attribute__((noinline)) void work(int seed)
{
    long (*volatile mix)(long, int) = mix_value;
    void *start = block;
    size_t size = sizeof block;

    for (int i = 0; i < 8; i++)
        cells[(i + seed) % CELL_COUNT] += i % 4 ? i * seed : mix(cells[i % CELL_COUNT], i % 3);
    __asm__ volatile("rep stosb" : "+D"(start), "+c"(size) : "a"(seed) : "memory");
    cells[0] ^= block[seed];
}
