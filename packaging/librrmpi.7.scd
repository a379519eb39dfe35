librrmpi(7)

# NAME

librrmpi - make an MPI program safe to record with rr

# SYNOPSIS

```
LD_PRELOAD=$(pkg-config --variable=preload rrmpi) mpiexec -n 2 rr record ./app
```

# DESCRIPTION

rr cannot replay a process that reads memory which another process writes, and
MPI libraries do so between the ranks of a host. Preloaded, librrmpi.so detects
which MPI library the process uses, and disables its use of shared memory. It
reports any shared memory that remains.

*rrmpi record* preloads the library itself. It also finalizes each rank's trace
when the job crashes, and writes the journal of MPI calls, which plain *rr
record* does not.

# ENVIRONMENT

The first value listed for a variable is its default.

@settings
# SEE ALSO

*rrmpi*(1), *rr*(1)
