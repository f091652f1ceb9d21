-- Notes the main class or script of each sampled process in the capture's folder, while the process
-- is there to be asked.
local fs = require "jitprof.fs"
local launchers = require "jitprof.runtime.launchers"
local procfs = require "jitprof.process.procfs"
local segments = require "jitprof.capture.segments"

local mains = {}

local MOST_NOTED = 1000

---Returns a function that notes the processes which the recorder has listed since its last call.
---@param capture_folder jitprof.Folder
---@return fun()
function mains.noter(capture_folder)
  local new_rows, noted, count = segments.follow(capture_folder, "processes"), {}, 0
  return function()
    local found = {}
    -- Match only the rows that name a runtime. Other processes have no main class or script.
    for pid in ("\n" .. new_rows()):gmatch "\n(%d+),%x*,[^,]" do
      local line = count < MOST_NOTED and fs.read(("/proc/%s/cmdline"):format(pid))
      local main = line and launchers.main(procfs.words(line))
      if main and main ~= noted[pid] then
        noted[pid], found[pid], count = main, main, count + 1
      end
    end
    if next(found) then
      capture_folder:set { mains = found }
    end
  end
end

return mains
