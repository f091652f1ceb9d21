-- Ends a capture whose jitprof was cut off.
local folder = require "jitprof.capture.folder"
local seal = require "jitprof.bundle.seal"
local undo = require "jitprof.capture.undo"

local recovery = {}

---Undoes what the capture had changed in its target, and seals it.
---@param path string an unsealed folder
---@return jitprof.Sealed
function recovery.seal(path)
  local capture_folder <close> = folder.reopen(path)
  return capture_folder:seal_with(function()
    undo.finish(capture_folder)
    capture_folder:set { ending = capture_folder:history().facts.ending or "killed" }
    capture_folder:add_finding("reasons", {
      code = "recovered",
      message = "jitprof was cut off: the last second of samples "
        .. "and the recipe's last steps are missing",
      remedy = "end jitprof with Ctrl-C or SIGTERM, not SIGKILL",
    })
    return seal.seal(capture_folder)
  end)
end

return recovery
