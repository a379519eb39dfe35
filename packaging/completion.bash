# shellcheck shell=bash
# Completion for rrmpi. The commands and their options are read from --help.

_rrmpi() {
    local word=$2 previous_word=$3 command=${COMP_WORDS[1]} choices
    if [ "$COMP_CWORD" = 1 ]; then
        choices="--help --version $("$1" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')"
    elif [ "$previous_word" = --fabric ]; then
        choices=$("$1" --help | sed -n 's/^  RRMPI_FABRIC *\([^:]*\):.*/\1/p' | tr -d ,)
    elif [[ $word == -* ]]; then
        choices=$("$1" "$command" --help 2>/dev/null |
            sed -n 's/^  \(-., \|    \)\(--[a-z-]\+\).*/\2/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices:-}" -- "$word")
}

# Anything else is a file: a program, a recording or an archive.
complete -o default -F _rrmpi rrmpi
