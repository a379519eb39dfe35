/* Converts linker symbols to the names that the source code uses. */
#pragma once

/*
 * Returns the qualified name of a C++ or Fortran module function, without its return and parameter
 * types, as a new string. NULL if `symbol` is NULL or not mangled.
 */
char *demangle_function(const char *symbol);

/* Returns a new string: the C++ type whose std::type_info has `name`. */
char *demangle_type(const char *name);
