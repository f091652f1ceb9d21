-- jitprof push
local console = require "jitprof.base.console"
local errors = require "jitprof.errors"
local export = require "jitprof.export"
local fs = require "jitprof.fs"
local host_flags = require "jitprof.cli.host_flags"
local inputs = require "jitprof.bundle.inputs"
local receivers = require "jitprof.export.receiver"
local retry = require "jitprof.export.retry"
local scratch = require "jitprof.bundle.scratch"
local tables = require "jitprof.base.tables"
local task = require "jitprof.task"
local usage = require "jitprof.cli.usage"

local USAGE = {
  synopsis = "push BUNDLE URL [options]",
  summary = "Sends the profile in a bundle or a perf.data (- is stdin) to Pyroscope, or by OTLP.",
  least = 2,
  flags = {
    { name = "label", type = "list", value = "KEY=VALUE", help = "add a label; may be repeated" },
    { name = "now", type = "boolean", help = "send it as if it had just been captured" },
    {
      name = "retry_for",
      type = "duration",
      default = "30s",
      help = "how long to retry a receiver that is down or busy",
    },
  },
}
for _, name in ipairs(tables.sorted_keys(export.RECEIVER_OPTIONS)) do
  local option = export.RECEIVER_OPTIONS[name]
  table.insert(
    USAGE.flags,
    { name = name, value = option.value, choices = option.choices, help = option.help }
  )
end
table.move(inputs.FLAGS, 1, #inputs.FLAGS, #USAGE.flags + 1, USAGE.flags)

---Sends one request, with retries. Raises unless the receiver gives a final answer in time.
---@param receiver jitprof.Receiver
---@param path string
---@param seconds number
---@return jitprof.Error? rejection
local function deliver(receiver, path, seconds)
  local left, rejection = task.countdown(seconds), nil
  for failures = 1, math.maxinteger do
    local delivery = receiver:send(path)
    if delivery.is_lost and delivery.problem then
      rejection = delivery.problem
    end
    if delivery.state == "done" then
      break
    end
    local problem, delay = assert(delivery.problem), retry.delay(failures, delivery.delay)
    -- A problem that has a remedy needs the user, so retrying will not help.
    if delivery.state == "aside" or problem.remedy and not delivery.is_lost or delay > left() then
      problem.remedy = problem.remedy or "check the receiver, or give it longer with --retry-for"
      error(problem)
    end
    console.say(("%s; trying again in %.1f s"):format(problem.message, delay))
    task.sleep(delay)
  end
  return rejection
end

---@param arguments string[]
return function(arguments)
  local options, words = usage.parse(USAGE, arguments)
  if not options then
    return
  end
  local receiver, labels = receivers.new(words[2], options), host_flags.labels(options.label)
  options.times = false
  local profile <close> = inputs.load(words[1], options)
  local requests = receiver:requests(profile, options.now, labels)
  if not requests[1] then
    errors.fail("no-samples", words[1] .. " has no samples to send", "capture while it is busy")
  end
  local path, rejection = scratch.folder() .. "/request", nil
  for index, body in ipairs(requests) do
    fs.write(path, body)
    local rejected, failure = errors.attempt(deliver, receiver, path, options.retry_for)
    if failure then
      if index > 1 then
        console.say(("Only %d of %d requests were sent."):format(index - 1, #requests))
      end
      error(failure)
    end
    rejection = rejection or rejected
  end
  if rejection then
    error(rejection)
  end
  console.print(("Sent %d samples to %s\n"):format(profile.samples, receiver.url))
end
