/* With PLUGIN defined, a library with that function. Otherwise it calls those of a/ and b/. */
#include <dlfcn.h>

#ifdef PLUGIN
int PLUGIN(int value)
{
    return value + 1;
}
#else
int main(void)
{
    void *first = dlopen("./a/libplugin.so", RTLD_NOW),
         *second = dlopen("./b/libplugin.so", RTLD_NOW);

    ((int (*)(int))dlsym(first, "run_a"))(10);
    ((int (*)(int))dlsym(second, "run_b"))(20);
    return 0;
}
#endif
