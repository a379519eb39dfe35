rrmpi(1)

# NAME

rrmpi - record an MPI job, and replay any rank under gdb

# SYNOPSIS

*rrmpi run* -n _N_ _PROGRAM_ [_ARGUMENTS_]++
mpiexec -n _N_ *rrmpi record* _PROGRAM_ [_ARGUMENTS_]++
*rrmpi explain* [_DIR_]++
*rrmpi check* [_DIR_]++
*rrmpi replay* [_DIR_] --rank _R_

# DESCRIPTION

rrmpi records each rank of an MPI job with *rr*(1). Any rank then replays alone,
exactly as it ran, with no MPI and no other rank. The program is not changed,
but must be linked dynamically.

_DIR_ is a recording's directory, or an archive from *rrmpi pack*. It defaults
to the newest recording.

# COMMANDS

@command run
@command record
@command replay
@command verify
@command restore
@command info
@command explain
@command check
@command log
@command print
@command nan
@command diff
@command timeline
@command pack
@command doctor
## rrmpi rr COMMAND [ARGUMENTS]

Run rr itself, in the mode that works on this machine.

# ENVIRONMENT

The first value listed for a variable is its default.

@settings
# EXIT STATUS

*run* and *record* return the job's exit status. *run* exits with 124 if it
stopped the job. Otherwise 0 is success, 1 is failure, and 2 is a usage error.

# FILES

~/.local/share/rrmpi/recordings
	Recordings made with no *-o*.

~/.local/share/rrmpi/rr
	A private rr, for a system whose own is too old. *rrmpi doctor* says how to
	get it.

~/.cache/rrmpi/unpacked
	Unpacked archives. They can be removed at any time.

# EXAMPLES

Catch a rare failure, and pack it for someone else:

```
rrmpi run -n 4 --until-failure --chaos ./app
rrmpi pack -o failure.tar.zst
```

# SEE ALSO

*librrmpi*(7), *rr*(1), *gdb*(1), and the manual in share/doc/rrmpi.
