# Read by make, through MAKEFILES, before each of MPICH's own makefiles. Most of the library's
# sources start with one of these headers, and compile three times faster with it precompiled.
ifneq ($(wildcard src/include/mpichconf.h),)
all: src/include/mpiimpl.h.gch src/include/mpidimpl.h.gch

# For a second #include, GCC looks for the header itself beside the precompiled one.
src/include/%.gch: Makefile
	ln -sf $(firstword $(wildcard $(addprefix $(abs_top_srcdir)/src/, \
	    include/$* mpid/$(device_name)/include/$*))) $(@D)
	$(COMPILE) -fPIC -x c-header -o $@ $(@D)/$*
endif
