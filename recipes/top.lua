local errors = require "jitprof.errors"
local jp = require "jitprof"
local screen = require "jitprof.screen"
local target = require "jitprof.target"
local text = require "jitprof.text"

local REDRAW_SECONDS = 1.2 -- samples arrive once a second

---@param options table
---@param argv string[]?
---@param retry jitprof.Retry
---@return jitprof.Target
---@return jitprof.CaptureSettings
local function plan(options, argv, retry)
  if argv or options.last < 1 then
    local message = argv and "top watches a running process" or "--last takes 1s or more"
    errors.usage("bad-usage", message, "for example: jitprof run top --pid N --last 5s")
  end

  -- A managed runtime comes first; in a container with none, the main process will do.
  local auto = jp.load_recipe "auto"
  local subject =
    target.resolve(options, { matches = auto.matches, lenient = true, whole = true, retry = retry })
  local passed = { children = options.children or nil }
  if options.early_rundown then
    passed.early_rundown, passed.late_rundown = true, false
  end
  local settings = { options = passed, frequency = options.frequency, keep_last = options.last }
  settings.duration = options.duration or 0
  return subject, settings
end

return jp.recipe {
  summary = "A live view of the hottest methods; leaves no bundle",
  options = jp.with_target_options {
    duration = {
      short = "d",
      type = "duration",
      help = "how long to watch (default: until Ctrl-C)",
    },
    frequency = { short = "F", default = 199, value = "HZ", help = "samples per CPU second" },
    last = { default = "5s", type = "duration", help = "how far back the view reaches" },
    children = { default = false, help = "watch the target's child processes too" },
    early_rundown = { default = false, help = "take a .NET rundown, which can crash the target" },
  },
  common_options = { "pid", "pod", "container", "cgroup", "all", "duration", "frequency", "last" },

  check_main = function(options, argv, retry)
    return jp.check(plan(options, argv, retry))
  end,

  main = function(options, argv, retry)
    local subject, settings = plan(options, argv, retry)
    local title = target.describe(subject)
    function settings.during(capture)
      local view <close> = screen.open()
      while true do
        jp.sleep(REDRAW_SECONDS)
        local profile <close>, findings = capture:profile { last = options.last }
        view:draw(screen.hottest(title, profile, findings, view:height()))
      end
    end
    local bundle <close> = jp.capture(subject, settings)

    -- The last table stays on the screen.
    local profile <close> = bundle:profile()
    for _, line in ipairs(screen.hottest(title, profile, bundle.manifest, 20)) do
      jp.print(text.printable(line) .. "\n")
    end
  end,
}
