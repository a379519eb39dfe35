# One libFuzzer program for each reader of ours. test_fuzz.py builds and runs them.
entry = static_library('fuzz', 'fuzz.c', dependencies: command, build_by_default: false)
foreach target : ['journal', 'metadata', 'pmi_reply', 'rank_list', 'trace']
  executable('fuzz_' + target, target + '.c', pmi_reply, link_whole: entry,
    dependencies: command,
    link_args: '-fsanitize=fuzzer', build_by_default: false)
endforeach

# The analysis's side of the random tests in test_flows.py.
executable('print_flows', 'print_flows.c', dependencies: command)
