/*
 * mpi4py tests for an MPI function through a weak reference. The shim's wrappers would satisfy all
 * of them, so references to functions that the library lacks are reset to NULL.
 */
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/elf_dynamic.h"
#include "shim/pmpi/pmpi.h"
#include "shim/shim.h"

static void clear_slot(const struct dl_phdr_info *object, void **slot)
{
    const Elf64_Phdr *relro = elf_find_segment(object->dlpi_phdr, object->dlpi_phnum, PT_GNU_RELRO);
    uintptr_t size = getpagesize(), page = (uintptr_t)slot / size * size;
    uintptr_t start = relro ? object->dlpi_addr + relro->p_vaddr : 0;

    if (mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0)
        return;
    *slot = NULL;
    /* The dynamic linker leaves a partial last page of the RELRO segment writable. */
    if (relro && page + size > start && page + size <= start + relro->p_memsz)
        mprotect((void *)page, size, PROT_READ);
}

static int clear_object_symbols(struct dl_phdr_info *object, size_t size, void *unused)
{
    const Elf64_Phdr *segment = elf_find_segment(object->dlpi_phdr, object->dlpi_phnum, PT_DYNAMIC);
    struct elf_dynamic dynamic = {0};

    if (segment)
        dynamic = elf_parse_dynamic(object->dlpi_addr + segment->p_vaddr, SIZE_MAX, NULL, NULL);
    const Elf64_Rela *relocations = (void *)dynamic.values[DT_RELA];
    const Elf64_Sym *symbols = (void *)dynamic.values[DT_SYMTAB];
    const char *names = (void *)dynamic.values[DT_STRTAB];
    size_t count = dynamic.values[DT_RELASZ] / sizeof *relocations;

    (void)size, (void)unused;
    if (!relocations || !symbols || !names)
        return 0;
    for (size_t i = dynamic.relative_count; i < count; i++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        void **slot = (void **)(object->dlpi_addr + relocations[i].r_offset);

        if (ELF64_R_TYPE(relocations[i].r_info) == R_X86_64_GLOB_DAT &&
            ELF64_ST_BIND(symbol->st_info) == STB_WEAK && strstr(names + symbol->st_name, "MPI_") &&
            shim_get_library_path(*slot) == shim_get_library_path((void *)clear_object_symbols) &&
            !find_next_symbol(names + symbol->st_name))
            clear_slot(object, slot);
    }
    return 0;
}

void pmpi_clear_unresolved_weak_symbols(void)
{
    dl_iterate_phdr(clear_object_symbols, NULL);
}
