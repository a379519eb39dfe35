## Adds the device option to MPICH's build. Its hooks include mpidu_noshm.h in every configuration.

AM_CPPFLAGS += -I$(top_srcdir)/src/mpid/common/noshm

noinst_HEADERS +=                           \
    src/mpid/common/noshm/mpidu_noshm.h     \
    src/mpid/common/noshm/noshm_deadline.h  \
    src/mpid/common/noshm/noshm_error.h     \
    src/mpid/common/noshm/noshm_hub.h       \
    src/mpid/common/noshm/noshm_node.h      \
    src/mpid/common/noshm/noshm_pmi.h       \
    src/mpid/common/noshm/noshm_settings.h

if BUILD_MPID_COMMON_NOSHM

mpi_core_sources +=                         \
    src/mpid/common/noshm/mpidu_noshm.c     \
    src/mpid/common/noshm/noshm_deadline.c  \
    src/mpid/common/noshm/noshm_error.c     \
    src/mpid/common/noshm/noshm_hub.c       \
    src/mpid/common/noshm/noshm_node.c      \
    src/mpid/common/noshm/noshm_settings.c

endif BUILD_MPID_COMMON_NOSHM
