-- The flags of every capture, as opposed to a recipe's own, and the checks of their values.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local naming_flags = require "jitprof.target.naming_flags"
local output = require "jitprof.bundle.output"
local ownership = require "jitprof.diagnosis.ownership"
local perf = require "jitprof.perf"
local series = require "jitprof.capture.series"
local writers = require "jitprof.report.writers"

local host_flags = {}

local DEFAULT_SECONDS = 30
local DEFAULT_FREQUENCY = 99
local HIGHEST_FREQUENCY = 100000
local SHORTEST_PERIOD = 1
local SMALLEST_BUNDLE = 256 << 10
local OTHER_FORMATS = " svg png pdf csv jfr pb data nettrace tar tgz gz xz zst 7z "

---@type jitprof.Flag[]
local CAPTURE_FLAGS = {
  { name = "children", default = false, help = "sample the target's child processes too" },
  {
    name = "duration",
    short = "d",
    type = "duration",
    help = "how long to sample; 0 is until Ctrl-C (default: 30s, or until COMMAND ends)",
  },
  {
    name = "frequency",
    short = "F",
    type = "integer",
    value = "HZ",
    help = "samples per second of CPU time (default: 99)",
  },
  {
    name = "max_rate",
    type = "integer",
    value = "N",
    help = "lower the sampling rate to copy at most this many stacks per second; 0 is no limit "
      .. "(default: depends on --copier, and is 0 with -F)",
  },
  {
    name = "output",
    short = "o",
    value = "DIR|FILE.zip",
    help = "where to save the bundle; - is a zip on stdout (default: jitprof-NAME-UTCSTAMP)",
  },
  {
    name = "with_binaries",
    default = false,
    help = "add the sampled ELF files to the bundle, for perf annotate",
  },
  {
    name = "strict",
    default = false,
    help = "exit with status 4 if the profile is degraded or COMMAND fails",
  },
  { name = "json", default = false, help = "print the bundle's path and manifest as JSON" },
  {
    name = "event",
    default = "cpu-clock",
    value = "NAME",
    help = "what to sample: page-faults, context-switches, GROUP:TRACEPOINT, cycles…",
  },
  {
    name = "scope",
    default = "auto",
    choices = { "auto", "cgroup", "threads" },
    help = "attach the perf events to the target's cgroup or to each of its threads",
  },
  {
    name = "copier",
    default = "auto",
    choices = { "auto", "bpf", "perf" },
    help = "copy the stacks with a BPF program or with perf events",
  },
  {
    name = "unwinders",
    default = "auto",
    choices = { "auto", "1", "2", "3", "4" },
    help = "how many threads unwind stacks",
  },
  {
    name = "ring_memory",
    default = "64M",
    type = "size",
    help = "the memory limit for the ring buffers that hold samples",
  },
  {
    name = "debug_dir",
    type = "list",
    value = "DIR",
    help = "a folder of debug files; may be repeated",
  },
  {
    name = "label",
    type = "list",
    value = "KEY=VALUE",
    help = "add a label to the manifest; may be repeated",
  },
  ownership.FLAG,
  { name = "expect_image", value = "NAME|ID", help = "refuse a target with another image" },
  { name = "expect_container", value = "NAME|ID", help = "refuse a target in another container" },
  {
    name = "max_size",
    default = "1G",
    type = "size",
    help = "stop before the bundle grows past this size; 0 is no limit",
  },
  {
    name = "min_free",
    type = "size",
    help = "stop before free disk space falls below this "
      .. "(default: 20% of the disk, or less if it is nearly full)",
  },
  { name = "rotate", type = "duration", help = "start a new bundle at this interval" },
  { name = "keep_last", type = "duration", help = "keep only the last TIME of the capture" },
}

---@type jitprof.Flag[]
host_flags.list =
  table.move(CAPTURE_FLAGS, 1, #CAPTURE_FLAGS, #naming_flags + 1, { table.unpack(naming_flags) })

---@param words string[]
---@return table<string, string>
function host_flags.labels(words)
  local labels = {}
  for _, word in ipairs(words) do
    local key, value = word:match "^([^=]+)=(.*)$"
    if not key or not utf8.len(word) then
      errors.usage(
        "bad-value",
        ('--label "%s" is not KEY=VALUE in UTF-8'):format(word),
        "for example: --label ticket=OPS-12"
      )
    elseif labels[key] and labels[key] ~= value then
      errors.usage("bad-value", ('the label "%s" has two values'):format(key), "give it once")
    end
    labels[key] = value
  end
  return labels
end

---@param host table<string, any>
local function check_budgets(host)
  if host.rotate and host.keep_last then
    errors.usage("bad-usage", "--rotate cannot be combined with --keep-last", "give only one")
  elseif (host.rotate or host.keep_last or SHORTEST_PERIOD) < SHORTEST_PERIOD then
    errors.usage("bad-value", "--rotate and --keep-last take 1s or more", "for example: 10m")
  elseif host.max_size > 0 and host.max_size < SMALLEST_BUNDLE then
    errors.usage("bad-value", "--max-size takes 256K or more", "for example: --max-size 100M")
  end
end

---@param line jitprof.CommandLine
local function check_command_flags(line)
  if not line.command then
    return
  end
  for _, given in ipairs(line.given) do
    if given.group == 1 and (given[1] == "--no-children" or given.name == "runtime_root") then
      errors.usage("bad-usage", given[1] .. " does not apply to a command", "leave it out")
    end
  end
end

---Refuses an -o that ends in a report's extension. Other profilers take the format from the name,
---and their users would otherwise get a folder called x.svg.
---@param word string?
local function check_output_name(word)
  local extension = (word or ""):lower():match "[^/]%.(%w+)$"
  if writers.format_of(word) or extension and OTHER_FORMATS:find(" " .. extension .. " ") then
    errors.usage(
      "bad-value",
      ("-o names a bundle, which is a folder or a .zip, not a .%s file"):format(extension),
      "give -o NAME.zip; `jitprof report NAME.zip -o FILE` then writes other formats"
    )
  end
end

---Raises a usage error for what would be wrong on any machine.
---@param line jitprof.CommandLine
---@param elsewhere jitprof.Order?
function host_flags.check(line, elsewhere)
  local host, stray = line.values[1], line.words[1]
  if stray and not (elsewhere and elsewhere.takes_words) then
    local remedy = "name a pod with --pod, or put -- before a command"
    if stray:find "^%d+$" then
      remedy = "--pid " .. stray
    end
    errors.usage("bad-usage", ('"%s" is not an option'):format(stray), remedy)
  elseif line.command and (host.pid or host.pod or host.container or host.cgroup or host.all) then
    errors.usage(
      "bad-target",
      "a command cannot be combined with --pid, --pod, --container, --cgroup or --all",
      "give only one"
    )
  elseif line.command and #line.command == 0 then
    errors.usage("bad-target", "no command follows --", "for example: -- xz -k big.log")
  elseif (host.max_rate or 0) < 0 then
    errors.usage("bad-value", "--max-rate takes 0 or more", "for example: --max-rate 2000")
  elseif host.frequency and (host.frequency < 1 or host.frequency > HIGHEST_FREQUENCY) then
    errors.usage(
      "bad-value",
      "-F takes 1 to " .. HIGHEST_FREQUENCY,
      "-F 99 suits production, -F 999 short captures"
    )
  end
  check_command_flags(line)
  check_output_name(host.output)
  output.check(host.output, host.rotate and series.suffix(1))
  check_budgets(host)
  host_flags.labels(host.label)
end

---Raises a usage error for an event or a folder that this machine lacks.
---@param host table<string, any>
function host_flags.check_against_node(host)
  host.event = perf.event(host.event)
  for _, path in ipairs(host.debug_dir) do
    local names, problem = fs.list(path)
    if not names then
      errors.usage(
        "bad-value",
        "--debug-dir: " .. (problem and problem.message or path),
        "give a folder that holds debug files"
      )
    end
  end
end

---How long to sample; nil if there is no set end.
---@param host table<string, any>
---@param launches boolean? the target is a command
---@return number?
function host_flags.seconds(host, launches)
  local is_open_ended = launches or host.rotate or host.keep_last
  local seconds = host.duration
  if not seconds then
    seconds = is_open_ended and 0 or DEFAULT_SECONDS
  end
  return seconds > 0 and seconds or nil
end

---@param host table<string, any>
---@return integer frequency
---@return integer? max_rate 0 for no limit, and nil to go by the copier
function host_flags.rates(host)
  local max_rate = host.max_rate
  if host.frequency and not max_rate then
    max_rate = 0
  end
  return host.frequency or DEFAULT_FREQUENCY, max_rate
end

return host_flags
