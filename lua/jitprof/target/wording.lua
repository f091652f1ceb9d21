-- Processes, containers and pods in words, and as commands that are ready to paste.
local search = require "jitprof.target.search"
local shell_words = require "jitprof.base.shell_words"
local text = require "jitprof.text"

local wording = {}

local LONGEST_LIST = 20

---@param pod jitprof.Pod
---@return string
function wording.pod_name(pod)
  return pod.namespace and pod.namespace .. "/" .. pod.name or pod.name
end

---@param subject jitprof.Container
---@return string
function wording.container(subject)
  local name = "container " .. (subject.name or subject.id:sub(1, 12))
  return text.printable(subject.pod and name .. " of pod " .. wording.pod_name(subject.pod) or name)
end

---@param subject jitprof.Target
---@return string
function wording.process(subject)
  local line = ("%s (pid %d)"):format(text.printable(subject.name), subject.pid)
  if subject.ns_pid ~= subject.pid then
    line = ("%s, %d inside)"):format(line:sub(1, -2), subject.ns_pid)
  end
  return subject.container and line .. " in " .. wording.container(subject.container) or line
end

-- Nil for a word that would not survive being printed and pasted.
---@param name string
---@param word string?
---@return string?
function wording.flag(name, word)
  if not word or text.printable(word) ~= word or word:find "^%-" then
    return nil
  end
  return name .. " " .. shell_words.quote(word)
end

--- The flags that name this container and no other.
---@param query jitprof.TargetQuery
---@param subject jitprof.Container
---@return string?
function wording.container_flags(query, subject)
  local pod = subject.pod
  local by_pod, by_name =
    wording.flag("--pod", pod and wording.pod_name(pod)), wording.flag("--container", subject.name)
  if pod and by_pod and by_name then
    local siblings = search.in_pods(query.containers, pod.namespace, pod.name)
    if #search.named(siblings, subject.name) == 1 then
      return by_pod .. " " .. by_name
    end
  end
  return wording.flag(
    "--container",
    subject.id:find "^%x+$" and subject.id:sub(1, 12) or subject.id
  )
end

---@param heading string
---@param lines string[]
---@return string
function wording.list(heading, lines)
  local shown = table.move(lines, 1, math.min(#lines, LONGEST_LIST), 2, { heading })
  if #lines > LONGEST_LIST then
    table.insert(shown, ("and %d more"):format(#lines - LONGEST_LIST))
  end
  return table.concat(shown, "\n    ")
end

---@param query jitprof.TargetQuery
---@param what string
---@param selecting string? the flags that select it
---@return string
function wording.choice(query, what, selecting)
  return selecting and what .. ":\n      " .. query.retry(selecting) or what
end

--- A command for each process, by pod and container where that is enough. The busiest come first.
---@param query jitprof.TargetQuery
---@param processes jitprof.Target[]
---@param by_pid boolean?
---@return string[]
function wording.process_choices(query, processes, by_pid)
  local seconds, count, lines = {}, {}, {}
  for _, each in ipairs(processes) do
    local cpu = each:cpu()
    seconds[each] = cpu and cpu.user + cpu.system or 0
    count[each.container or each] = (count[each.container or each] or 0) + 1
  end
  table.sort(processes, function(a, b)
    return seconds[a] > seconds[b] or seconds[a] == seconds[b] and a.pid < b.pid
  end)
  for _, each in ipairs(processes) do
    local home = each.container
    local selecting
    if not by_pid and home and home.pid and count[home] == 1 then
      selecting = wording.container_flags(query, home)
    end
    table.insert(
      lines,
      wording.choice(query, wording.process(each), selecting or ("--pid " .. each.pid))
    )
  end
  return lines
end

return wording
