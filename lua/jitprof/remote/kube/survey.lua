-- `check` and `ps` for several pods or nodes: what each printed, under its name.
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local findings = require "jitprof.bundle.findings"
local json = require "jitprof.json"
local text = require "jitprof.text"
local turns = require "jitprof.remote.kube.turns"

local survey = {}

---@param member jitprof.kube.Member
---@return table?
local function decoded(member)
  local value = json.decode(member.printed or "")
  if type(value) == "table" and value ~= json.null then
    return value
  end
  return nil
end

---@param members jitprof.kube.Member[]
---@return table
local function describe_checks(members)
  local described = { ready = true, pods = json.array() }
  for index, member in ipairs(members) do
    local checked = decoded(member)
      or { ready = false, reasons = findings.describe { member.failure }, notes = json.array() }
    checked.namespace, checked.name = assert(member.pod).namespace, member.name
    checked.node = member.node or json.null
    described.pods[index], described.ready = checked, described.ready and checked.ready == true
  end
  return described
end

---@param members jitprof.kube.Member[]
---@return table
local function describe_processes(members)
  local rows = json.array()
  for _, member in ipairs(members) do
    for _, row in ipairs(decoded(member) or {}) do
      row.node = member.node
      table.insert(rows, row)
    end
  end
  return rows
end

---@param cluster jitprof.kube.Cluster
---@param verb "check"|"ps"
---@param members jitprof.kube.Member[]
---@return integer status
function survey.take(cluster, verb, members)
  for _, member in ipairs(members) do
    member.spec.print = function(printed)
      member.printed = (member.printed or "") .. printed
    end
    member.spec.say = function(line)
      console.say(member.name .. ": " .. line)
    end
  end
  turns.take(cluster, members, { seconds = 0 })

  local status, wants_json = 0, cluster.options.json
  for index, member in ipairs(members) do
    if not wants_json then
      local heading
      if member.pod then
        heading = ("Pod %s on node %s"):format(member.name, member.node or "-")
      else
        heading = "Node " .. member.node
      end
      console.print(("%s%s:\n"):format(index > 1 and "\n" or "", text.printable(heading)))
      console.print(member.printed or "")
    end
    if member.failure then
      console.say(("jitprof: %s: %s"):format(member.name, errors.describe(member.failure)))
    end
    local own = member.failure and member.failure.status or assert(member.result).status
    if own ~= 0 and (status == 0 or status == errors.REFUSED) then
      status = own
    end
  end
  if wants_json then
    local describe = verb == "check" and describe_checks or describe_processes
    console.print(json.encode(describe(members), { pretty = true }) .. "\n")
  end
  return status
end

return survey
