# Each kind of output. `run` writes out.json, which must fit the schema and have each jq path in `has`.

stat:
  run: tallyho stat -e @ipc,@dcache,@load-stalls,flops -o out.json -- ./solver
  has: ['.counts.instructions', '.regions[].threads', .regions_total, .probe_cost]
repeated:
  run: tallyho stat -r 2 -e @ipc,flops -o out.json -- ./solver
  has: ['.statistics["wall-time"].mad', '.runs[].counts', '.regions[].statistics', .noise]
unavailable:
  run: tallyho stat --translate never -e r00c0,loads,flops -o out.json -- true
  has: [.counts.loads.source]
models:
  run: tallyho stat --translate always -e @dcache,@load-stalls -o out.json -- ./solver
  has: [.cache_model.core, '.counts["cpu-time"].under_translation']
repeatable:
  run: tallyho stat --repeatable --date 2030-01-01 -o out.json -- true
  has: [.repeatable.fixed, '.settings[].value', '.modules[].path']
killed:
  run: tallyho stat -o out.json -- sh -c 'kill -TERM $$' || test $? = 143
  has: [.signal]
process:
  run: |
    ./server &
    tallyho stat -o out.json -p $! -- true
  has: [.pid]
regions:
  run: TALLYHO_EVENTS=page-faults TALLYHO_OUTPUT=out.json ./solver
  has: [.pid, .peak.gflops, '.regions[].parent', '.regions[].roofline.verdict', '.regions[].call_histogram']
series:
  run: tallyho stat -I 5ms -e @ipc,page-faults -o out.json -- sleep 0.05
  has: ['.series[].counts["page-faults"].values', '.series[].start_unix_ns']
timeline:
  run: tallyho stat --trace 5 -o out.json -- ./solver
  has: ['.timeline.processes[].threads[].dropped']
profile:
  run: tallyho profile -g -o out.json -- ./solver
  has: [.profile.stacks, '.profile.functions[].source', '.profile.lines[]', '.profile.addresses[]']
exact-profile:
  run: tallyho profile --exact -e instructions,l1d-misses --toggle solve -o out.json -- ./solver 1
  has: [.profile.toggles, '.profile.functions[].mix', '.profile.calls[]', '.profile.threads[].counts']
profile-of-data:
  run: tallyho profile -e page-faults --by data -o out.json -- ./solver
  has: ['.profile.data[].bytes']
profile-of-a-model:
  run: tallyho profile -e l1d-misses -g -o out.json -- ./solver
  has: [.profile.attribution]
bench:
  run: tallyho bench --runs 4 --cold --pollute 64K --param n=1,2 -n 'size {n}' -o out.json './solver {n}'
  has: [.conditions.pollute_bytes, .noise, '.benchmarks[].parameters', '.benchmarks[].regions[].comparison']
bench-that-fails:
  run: tallyho bench --runs 2 --warmup 0 -o out.json 'mkdir once' || test $? = 1
  has: [.exit_status]
bench-of-functions:
  run: |
    cc -o functions "$FIXTURES/functions.c" $(pkg-config --cflags --libs tallyho)
    ./functions out.json
  has: [.loop_cost, '.benchmarks[].function', '.benchmarks[].runs[].calls']
blas:
  run: tallyho blas --trace on -o out.json -- python3 solve.py
  has: ['.regions[].sizes', '.timeline.labels[].size_from']
java:
  run: tallyho java --runs 2 --fresh-loader -o out.json -- -jar app.jar
  has: ['.benchmarks[].runs[].jvm', .conditions.fresh_loader]
rank:
  run: PMI_RANK=0 PMI_SIZE=1 tallyho stat -o out.json -- ./solver
  has: [.job.rank]
merged:
  run: |
    for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=4 tallyho stat -o run.%r.json -- ./solver; done
    head -c 100 run.1.json >run.2.json
    tallyho report --format json -o out.json run.?.json
  has: [.ranks.slowest, '.ranks.missing[]', '.ranks.left_out[]', '.regions[].ranks']
merged-profiles:
  run: |
    for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 tallyho profile -o run.%r.json -- ./solver; done
    tallyho report --format json -o out.json run.?.json
  has: ['.profile.functions[].ranks']
merged-blas:
  run: |
    for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 tallyho blas -o run.%r.json -- python3 solve.py; done
    tallyho report --format json -o out.json run.?.json
  has: ['.regions[].sizes[]?.ranks']
diff:
  run: |
    tallyho stat -e page-faults -o new.json -- true
    tallyho diff --format json --fail-over loads=1%,max-rss=900% -o out.json old.json new.json || test $? = 2
  has: ['.gates[].findings[]', '.subjects[].rows[].only_in', '.notes[]']
diff-of-benchmarks:
  run: |
    for side in old new; do tallyho bench --runs 5 -o $side.json './solver 1'; done
    tallyho diff --format json -o out.json old.json new.json
  has: ['.subjects[].rows[].comparison', '.subjects[].rows[].change_percent']
diff-of-series:
  run: |
    tallyho stat -I 5ms -e page-faults -o new.json -- sleep 0.02
    tallyho diff --format json -o out.json new.json new.json
  has: ['.subjects[].rows[] | select(.kind == "series")']
diff-of-open-regions:
  run: |
    printf '#include <tallyho.h>\nint main(void) { TALLYHO_BEGIN("open"); return 3; }' >open.c
    cc -o open open.c $(pkg-config --cflags --libs tallyho)
    tallyho stat -e page-faults -o new.json -- ./open || test $? = 3
    tallyho diff --format json -o out.json new.json new.json
  has: [.new.failure, '.subjects[].rows[].new.incomplete']
diff-of-profiles:
  run: tallyho diff --format json -o out.json profile.json profile.json
  has: ['.subjects[].rows[].old.samples']
why:
  run: tallyho why -o out.json -- ./solver 20
  has: [.why.times.kernel, .why.findings]
