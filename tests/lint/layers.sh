#!/bin/bash
# Checks that the folders of core use each other exactly as the manual says, that only core/runtime
# names a runtime, and that recipes use only the public API. Run it from the top of the source tree.
set -u
shopt -s nullglob

table=docs/architecture.md api=docs/api.md
lua_headers='^(lua5\.4/)?(lua|lualib|lauxlib)\.h$'
library_headers='^(uv\.h|cJSON\.h|archive(_entry)?\.h|histedit\.h|dwarf\.h|zlib\.h|lzma\.h|zstd\.h|libelf\.h|gelf\.h|(elfutils|nettle|libiberty|bpf)/)'
# What the compiler and the kernel declare, with no code behind it.
bare_headers='^(std(arg|atomic|bool|def|int)\.h|(asm|linux)/.*)$'
runtime_words='jvm|jdk|java([^s]|$)|\bclr|coreclr|\.net\b|nettrace|doublemapper|node\.js|golang|gopclntab|\bgo_(runtime|table|site)|\.go\.|python'

status=0
complain() {
  echo "$1: $2" >&2
  status=1
}

# The last cell of each folder's row, as words between spaces; and what each was seen to include.
declare -A may_use=() uses=()
while IFS='|' read -r _ folder _ allowed _; do
  [[ $folder =~ core/([a-z]+) ]] && may_use[${BASH_REMATCH[1]}]=" ${allowed//,/ } "
done < <(grep '^| .core/' "$table")

check_include() {
  local folder=$1 place=$2 header=$3 used=${3%%/*} own=
  [[ $place =~ ^core/(runtime/[^/]+/) ]] && own=${BASH_REMATCH[1]}
  if [[ $header == *../* ]]; then
    complain "$place" "name $header by its path below core"
  elif [[ $header =~ $lua_headers && $folder != bind && $place != core/runtime/*/bind.c:* ]]; then
    complain "$place" "only core/bind may include $header"
  elif [[ $header =~ $library_headers && $folder == base ]]; then
    complain "$place" "core/base may not use this library"
  elif [[ $place == core/runtime/*/agent/* && $header != "$own"agent/* && ! $header =~ $bare_headers ]]; then
    complain "$place" "an agent runs in the target, and may use no library, not even libc"
  elif [[ $header == runtime/*/* && (-z $own || $header != "$own"*) ]]; then
    complain "$place" "only that runtime may include $header"
  elif [[ -f core/$header && $used != "$folder" ]]; then
    uses[$folder/$used]=true
    [[ ${may_use[$folder]} == *" $used "* || ${may_use[$folder]} == *" all of core "* ]] ||
      complain "$place" "core/$folder may not use core/$used"
  fi
}

for path in core/*/; do
  folder=$(basename "$path")
  if [[ ! -v may_use[$folder] ]]; then
    complain "$path" "this folder is not in the table in $table"
    continue
  fi
  while read -r place header; do
    check_include "$folder" "$place" "$header"
  done < <(grep -rnE '^\s*#\s*include' "$path" | sed -E 's/^([^:]+:[0-9]+):[^"<]*["<]([^">]+).*/\1 \2/')
  for used in ${may_use[$folder]}; do
    if [[ -d core/$used && ! -v uses[$folder/$used] ]]; then
      complain "$table" "core/$folder does not use core/$used"
    fi
  done
done

for path in core/runtime/*/; do
  # "go" is also a verb.
  [[ $path == */go/ ]] || runtime_words+="|(^|[^[:alnum:]])$(basename "$path")"
done
while IFS=: read -r file line word; do
  complain "$file:$line" "only core/runtime may name a runtime, and this has \"$word\""
done < <(grep -rsnoiE --include='*.[ch]' --include='*.js' --exclude-dir=runtime "$runtime_words" \
  core lua/jitprof/report/web | sort -t: -u -k1,2)

is_public() {
  grep -qxF "## $1" "$api"
}

while read -r place module; do
  file=lua/${module//.//}
  [[ -f $file.lua || -d $file ]] || file=${file/jitprof/jitprof/runtime}
  if [[ $module != jitprof && $module != jitprof.* ]]; then
    complain "$place" "$module is not built into jitprof"
  elif [[ $place == recipes/* ]] && ! is_public "$module"; then
    complain "$place" "a recipe may use only the public API, not $module"
  elif [[ $module != jitprof.native.* && $module != *. && ! -f $file.lua && ! -f $file/init.lua ]]; then
    complain "$place" "there is no module $module"
  fi
done < <(grep -rsnoE --include='*.lua' "\brequire[ (,]*([\"']|\[\[)[[:alnum:]_./-]+" lua/jitprof recipes |
  sed -E "s/^([^:]+:[0-9]+):.*[\"'[]/\1 /")

exit "$status"
