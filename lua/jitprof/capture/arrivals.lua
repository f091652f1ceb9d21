-- The processes of a capture, each given once, as it appears.
local arrivals = {}

---A function that lists the processes that it has not listed before. One that `matches` rejects is
---asked about again, since a launcher may yet turn into the runtime.
---@param capture jitprof.Capture
---@param matches (fun(process: jitprof.Process): any)?
---@return fun(): jitprof.Process[]
function arrivals.watch(capture, matches)
  local seen = {}
  return function()
    local new = {}
    for _, process in ipairs(capture:processes()) do
      local key = process.pid .. " " .. process.start_time
      if not seen[key] and (not matches or matches(process)) then
        seen[key] = true
        table.insert(new, process)
      end
    end
    return new
  end
end

return arrivals
