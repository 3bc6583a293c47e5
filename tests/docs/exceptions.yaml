# Examples that cannot always run as they are written. `match` is a regular expression.
#
#   needs    Unless this command succeeds, the example and the rest of its block are skipped.
#   before   This runs first.
#   replace  This takes the place of the match.
#   skip     The example counts as skipped. With `replace`, that still has to succeed.

# ---- What some machines lack

- match: --cpu 1|\.cpus = "1"
  needs: taskset -c 1 true
  why: CPU 1 is not ours to use
- match: instructions(@\w+)?=|stat -e instructions,loads
  needs: jq -e .counts.instructions.value old.json
  why: instructions cannot be counted here
- match: --repeatable|tallyho baseline
  needs: tallyho stat --repeatable -- true
  why: there is no translation here, or the CPU is not x86-64-v3
- match: profile --exact|exact\.json|why -o old\.json
  needs: tallyho profile --exact -- true
  why: there is no translation here
- match: tallyho callgrind|tallyho-valgrind
  needs: tallyho callgrind --callgrind-out-file=/dev/null true
  why: there is no translation here
- match: profile -e l1d-misses
  needs: tallyho profile -e l1d-misses -- true
  why: l1d-misses cannot be sampled here
- match: profile -e page-faults
  needs: tallyho profile -e page-faults --by data -- true
  why: page faults cannot be sampled here
- match: tallyho profile|(profile|wall)\.json
  needs: test -e profile.json
  why: commands cannot be sampled here
- match: '-p (\$!|4242)'
  needs: sleep 5 & tallyho stat -p $! -- true
  why: a running process cannot be measured here
- match: tallyho java|java -jar|tallyho/java|Counters\.open|new Benchmark
  needs: test -e app.jar
  why: the Java parts were not built
- match: ^mpirun
  needs: command -v mpirun
  why: there is no mpirun
- match: ^gfortran|project\(app Fortran\)
  needs: command -v gfortran
  why: there is no gfortran
- match: solve\.py|model\.m
  needs: python3 -c 'import numpy'
  why: there is no NumPy
- match: tallyho pmu
  needs: tallyho pmu --translate always -- perf stat -e instructions,task-clock true
  why: there is no translation here, or no perf
- match: papi_avail|papi -- papi_command_line
  needs: command -v papi_avail && ldd "$(command -v papi_avail)" | grep -F libpapi.so.7.0
  why: there is no papi_avail of PAPI 7.0
- match: go tool pprof
  needs: command -v go
  why: there is no Go
- match: callgrind_annotate
  needs: command -v callgrind_annotate
  why: there is no Valgrind

# ---- What an example takes for granted

- match: instructions=0\.5% old\.json new\.json
  before: tallyho stat -e instructions -o new.json -- ./solver 3
  why: the new build does more work
- match: report --annotate solve run\.json
  before: tallyho why -o run.json -- ./solver
  needs: tallyho profile --exact -- true
  why: why has saved a result, for which it needs translation
- match: base/lookup
  before: mkdir base head && cc -O2 -g -o base/lookup "$FIXTURES/lookup.c" && cc -O2 -g -DCHANGED -o head/lookup "$FIXTURES/lookup.c"
  needs: tallyho profile --exact -- true
  why: a program has been built before and after a change, and can be translated
- match: report --format json -o job\.json run\.\*\.json
  before: for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 TALLYHO_OUTPUT=run.%r.json ./solver; done
  why: a job has run
- match: ^cmake -S \. -B build
  before: mkdir source && cd source && ln -s "$SOURCE_DIR"/{CMakeLists.txt,LICENSE,README.md,bindings,cmake,completions,docs,include,src,tool,translator} .
  why: it is run in the source tree
- match: baseline add lookup
  before: mkdir build && cc -O2 -g -o build/lookup "$FIXTURES/lookup.c"
  why: the program has been built
- match: (-o build/lookup) lookup\.c
  replace: \1 -DCHANGED "$FIXTURES/lookup.c"
  why: its source has been changed
- match: baseline (check --format markdown$|accept solve)
  before: tallyho baseline add solve -- true
  why: there is a baseline
- match: ^cd project
  before: '"$FIXTURES/prepare-repository" && GITHUB_STEP_SUMMARY=summary.md'
  needs: tallyho stat --repeatable -- true
  why: the workflow has checked out a project, which can be translated
- match: accept --file project/
  before: cd ..
  why: each step starts in the workflow's folder
- match: GITHUB_PATH
  before: GITHUB_PATH=path.txt
  why: the workflow's runner sets it

# ---- What runs with a change

- match: -p 4242 -- sleep 10
  before: ./server &
  replace: -p $! -- sleep 0.3
  why: the process is one of our own, and the wait is shorter
- match: (baseline add solve .*)-- \./solver
  replace: \1--env LD_LIBRARY_PATH -- ./solver
  why: the library is not in a system folder
- match: octave model\.m
  replace: python3 solve.py
  why: NumPy stands for Octave
- match: ^cmake --install build
  replace: cmake --install "$BUILD_DIR"
  why: it installs the build that is under test
- match: ^build-dev/plain(/tests/test_translated_random 1000) 50000
  replace: '"$BUILD_DIR"\1 2'
  why: 2 programs stand for 50,000

# ---- What does not run

- match: ^sudo apt-get
  skip: true
  why: it changes the machine; `./dev setup` installs the same packages
- match: ^\./dev package
  skip: true
  why: it changes the machine; the install stage builds the package, unpacks it and runs it
- match: ^\./dev demo
  skip: true
  why: it builds all of tallyho again; test_examples runs its example
- match: ^\./dev test
  skip: true
  why: it is what runs this stage
- match: ^cmake --build (tallyho/)?build|^cmake -S tallyho
  skip: true
  why: it builds all of tallyho again, as the install stage does
- match: ^scripts/vm
  skip: true
  why: it boots the VM, as `./dev test-pmu` does
- match: \./minigzip
  replace: gzip
  skip: true
  why: the findings need zlib built from its source; gzip runs in its place
- match: (profile --top 3 -- python3) solve\.py
  replace: \1 -c 'sum(i * i for i in range(10**6))'
  skip: true
  why: the rows name the BLAS kernel of one CPU; a short loop runs in the script's place
- match: ^mvn install:install-file -Dfile=(\S+) -DpomFile=(\S+)
  replace: ls \1 \2
  skip: true
  why: Maven would download its plugins; the two files are there
