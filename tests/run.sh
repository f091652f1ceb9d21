#!/bin/bash
# Runs the stages that the Makefile names, goes on after failures, and ends with the totals.
#
#   run.sh [install] [lint] [sudo] [check]
#
# With `sudo`, a user's Lua tests run as root, which containers and kernel samples need.
# The Makefile sets MAKE, JOBS, TESTS, C_FILES, JITPROF_BUILD and JITPROF_TOOLS.
set -uo pipefail

readonly seconds_per_file=${TEST_FILE_TIMEOUT:-600}
readonly totals='^([0-9]+) passed, ([0-9]+) failed, ([0-9]+) skipped$'
passed=0 failed=0 skipped=0 failures=() as_root=()
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'jobs -p | xargs -r kill; exit 130' INT TERM

tally() {
  passed=$((passed + $2)) failed=$((failed + $3)) skipped=$((skipped + $4))
  (($3 == 0)) || failures+=("$1")
}

build() {
  "${MAKE:-make}" --silent --no-print-directory --keep-going --jobs="$JOBS" --output-sync "$@"
}

# Counts one command as one test, and shows its output only if it fails.
linter() {
  local name=$1 program=$2
  shift
  if ! command -v "$program" >/dev/null && [[ ${CI:-} != true ]]; then
    echo "skip  $name: it is not installed"
    tally "$name" 0 0 1
  elif "$@" >"$scratch/output" 2>&1; then
    echo "ok    $name"
    tally "$name" 1 0 0
  else
    cat "$scratch/output"
    echo "FAIL  $name"
    tally "$name" 0 1 0
  fi
}

lint() {
  local c_files scripts lua_folders=(docs/tools lua recipes tests) web=lua/jitprof/report/web
  read -ra c_files <<<"${C_FILES:?}"
  mapfile -t scripts < <(find .ci/run core docs lua tests vendor -name '*.sh' -o -path .ci/run)
  linter clang-format clang-format --dry-run --Werror "${c_files[@]}"
  linter clang-tidy build tidy
  linter stylua "$JITPROF_TOOLS/npm/node_modules/.bin/stylua" --check "${lua_folders[@]}"
  linter luacheck luacheck --quiet --no-color "${lua_folders[@]}"
  linter lua-language-server "$JITPROF_TOOLS/luals/bin/lua-language-server" --check . \
    --checklevel=Warning --logpath="$scratch/log" --metapath="$scratch/meta"
  NODE_PATH=$JITPROF_TOOLS/npm/node_modules \
    linter eslint "$JITPROF_TOOLS/npm/node_modules/.bin/eslint" --config "$web"/eslint.config.cjs "$web"
  linter tsc "$JITPROF_TOOLS/npm/node_modules/.bin/tsc" --project "$web"
  linter shellcheck shellcheck "${scripts[@]}"
  linter layers tests/lint/layers.sh
}

# The linters use the CPU that the tests leave idle.
lint_meanwhile() {
  exec {linting}< <(
    renice 19 "$BASHPID" >/dev/null
    passed=0 failed=0 skipped=0 scratch=$(mktemp -dp "$scratch")
    lint >"$scratch/report" 2>&1
    echo "$passed $failed $skipped $scratch/report"
  )
}

conclude_lint() {
  local good bad left_out report
  read -r good bad left_out report <&"$linting"
  cat "$report"
  tally linters "${good:-0}" "${bad:-1}" "${left_out:-0}"
}

# Tallies a test program. One that ends badly, or reports nothing, has at least one failure.
conclude() {
  local file=$1 status=$2 good=$3 bad=$4 left_out=$5
  if ((bad == 0 && (status != 0 || good + left_out == 0))); then
    echo "FAIL  $file ended with status $status and no failed test to explain it"
    bad=1
  fi
  tally "$file" "$good" "$bad" "$left_out"
}

run_c_test() {
  local file=$1 program status started good left_out
  program=$JITPROF_BUILD/${file%.c}
  # Building again tells a fresh program from one left by an earlier build.
  if ! build "$program" 2>/dev/null; then
    echo "FAIL  $file does not build"
    tally "$file" 0 1 0
    return
  fi
  timeout --foreground -k 10 "$seconds_per_file" "$program" >"$scratch/output" 2>&1 </dev/null
  status=$?
  started=$(grep -ac '\[ RUN      \]' "$scratch/output")
  good=$(grep -ac '\[       OK \]' "$scratch/output")
  # cmocka names each skipped test twice, so take the number from its summary.
  left_out=$(awk '/^\[  SKIPPED \] .*test\(s\)/ { sum += $(NF - 3) } END { print sum + 0 }' "$scratch/output")
  if ((status == 0 && started == good && good > 0)); then
    echo "ok    $file ($good)"
  else
    echo "      $file"
    grep -avE '^\[( RUN      |       OK |==========)\]' "$scratch/output"
  fi
  conclude "$file" "$status" "$good" $((started - good - left_out)) "$left_out"
}

run_lua_test() {
  local file=$1 log=$scratch/${1//\//-}
  "${as_root[@]}" timeout --foreground -k 10 "$seconds_per_file" \
    "$JITPROF_BUILD/tests/host" tests/run.lua "$file" >"$log" 2>&1 </dev/null
  echo $? >"$log.status"
  flock "$scratch" grep -avE "$totals" "$log"
}

conclude_lua_test() {
  local file=$1 log=$scratch/${1//\//-} counts
  read -ra counts < <(sed -nE "s/$totals/\1 \2 \3/p" "$log" | tail -n 1)
  conclude "$file" "$(<"$log.status")" "${counts[0]:-0}" "${counts[1]:-0}" "${counts[2]:-0}"
}

# Most tests wait more than they work, so files run side by side. Two that could take each other's
# processes for their own have the same "-- lane: NAME" line and take turns. Those start
# first, with the files that have a "-- slow" line, so that no long one is left to run alone.
run_lua_tests() {
  local file lane
  local -A lanes=()
  for file; do
    lane=$(sed -n 's/^-- lane: //p' "$file")
    if [[ -z $lane ]] && grep -qx -e '-- slow' "$file"; then
      lane=$file
    fi
    lanes[${lane:-~$file}]+=" $file"
  done
  for lane in $(printf '%s\n' "${!lanes[@]}" | LC_ALL=C sort); do
    while (($(jobs -pr | wc -l) >= ${TEST_JOBS:-$JOBS})); do
      wait -n
    done
    for file in ${lanes[$lane]}; do
      run_lua_test "$file"
    done &
  done
  while [[ $(jobs -pr) ]]; do
    wait -n
  done
  for file; do
    conclude_lua_test "$file"
  done
}

become_root() {
  ((EUID != 0)) || return 0
  echo "The Lua tests start containers and sample the kernel, so they run under sudo."
  if command -v sudo >/dev/null && sudo true; then
    as_root=(sudo env "PATH=$PATH" "CI=${CI:-}")
    mapfile -t -O "${#as_root[@]}" as_root < <(env | grep -E '^(JITPROF|TEST_)')
  else
    echo "There is no sudo here: tests that need root are skipped."
  fi
}

check() {
  local files file c_files=() lua_files=() programs=()
  read -ra files <<<"$TESTS"
  for file in "${files[@]}"; do
    if [[ -f $file && $file == *_test.c ]]; then
      c_files+=("$file")
      programs+=("$JITPROF_BUILD/${file%.c}")
    elif [[ -f $file && $file == *.lua ]]; then
      lua_files+=("$file")
    else
      echo "FAIL  $file is not a test file"
      tally "$file" 0 1 0
    fi
  done

  ((${#programs[@]} == 0)) || build "${programs[@]}"
  for file in "${c_files[@]}"; do
    run_c_test "$file"
  done

  ((${#lua_files[@]})) || return
  if ! build lua-test-programs; then
    echo "FAIL  the programs that the Lua tests use do not all build"
    tally build 0 1 0
  fi
  run_lua_tests "${lua_files[@]}"
}

for stage; do
  case $stage in
    install) vendor/packages.sh install test || tally "installing packages" 0 1 0 ;;
    lint) lint_meanwhile ;;
    sudo) become_root ;;
    check) check ;;
    *) echo "run.sh: unknown stage $stage" >&2 && exit 2 ;;
  esac
done

[[ -z ${linting:-} ]] || conclude_lint
((failed == 0)) || printf 'failed: %s\n' "${failures[@]}"
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
