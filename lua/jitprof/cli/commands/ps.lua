-- jitprof ps
local candidates = require "jitprof.target.candidates"
local columns = require "jitprof.report.columns"
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local findings = require "jitprof.bundle.findings"
local json = require "jitprof.json"
local node = require "jitprof.node"
local order = require "jitprof.remote.order"
local usage = require "jitprof.cli.usage"
local wording = require "jitprof.target.wording"

local USAGE = {
  synopsis = "ps [options]",
  summary = "Lists runtimes, containers and whatever uses CPU on this node, busiest first.",
  least = 0,
  most = 1, -- with --kube
  flags = {
    { name = "all", default = false, help = "list every process" },
    { name = "json", default = false, help = "print JSON" },
    table.unpack(node.flags),
  },
}

table.move(order.flags, 1, #order.flags, #USAGE.flags + 1, USAGE.flags)

---@param row jitprof.Candidate
---@return table
local function describe(row)
  local target, null = row.process, json.null
  local container = target.container
  return {
    pid = target.pid,
    ns_pid = target.ns_pid,
    name = target.name,
    pod = target.pod and { namespace = target.pod.namespace or null, name = target.pod.name }
      or null,
    container = container and { id = container.id, name = container.name or null } or null,
    recipe = row.recipe,
    runtime = row.runtime or null,
    runtime_version = row.version or null,
    cores = row.cores,
    cpu_limit = row.cpu_limit or null,
    throttled = row.throttled or null,
    ready = #row.refusals == 0,
    reasons = findings.describe(row.refusals),
    notes = findings.describe(row.warnings),
  }
end

---@param row jitprof.Candidate
---@return string[]
local function cells(row)
  local target = row.process
  local pod, container = target.pod, target.container
  local ready = "yes"
  if row.refusals[1] then
    ready = "no: " .. row.refusals[1].code
  elseif row.warnings[1] then
    ready = "partly: " .. row.warnings[1].code
  end
  return {
    tostring(target.pid),
    target.name,
    pod and wording.pod_name(pod) or "-",
    container and (container.name or container.id:sub(1, 12)) or "-",
    (row.runtime or row.recipe) .. (row.version and " " .. row.version or ""),
    ("%.2f"):format(row.cores),
    row.cpu_limit and ("%.2f"):format(row.cpu_limit) or "-",
    row.throttled and ("%.0f%%"):format(100 * row.throttled) or "-",
    ready,
  }
end

---@param arguments string[]
---@return integer?
return function(arguments)
  local options, words, line = usage.parse(USAGE, arguments)
  if not options then
    return nil
  end
  local elsewhere = order.of("ps", line)
  if words[1] and not (elsewhere and elsewhere.takes_words) then
    errors.usage(
      "bad-usage",
      ('"%s" is one argument too many'):format(words[1]),
      "jitprof " .. USAGE.synopsis
    )
  elseif elsewhere then
    return elsewhere:carry_out()
  end
  node.configure(options)
  local blind = node.pid_problem()
  if blind then
    console.say("warning: " .. tostring(blind))
  end
  local rows = candidates.list(options)
  for index, row in ipairs(rows) do
    rows[index] = (options.json and describe or cells)(row)
  end
  if options.json then
    return console.print(json.encode(json.array(rows), { pretty = true }) .. "\n")
  end
  table.insert(
    rows,
    1,
    { "PID", "NAME", "POD", "CONTAINER", "RUNTIME", "CORES", "LIMIT", "THROTTLED", "READY" }
  )
  console.print(columns.format(rows, { true, [6] = true, [7] = true, [8] = true }))
end
