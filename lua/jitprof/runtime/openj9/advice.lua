-- Why an OpenJ9 with given options writes no perf map, and the smallest change that makes it.
local advice = {}

-- The minor versions that brought these options.
local PERF_TOOL_SINCE, MERGE_SINCE = 35, 36
local LONGEST_SHOWN = 2000

---@class jitprof.OpenJ9Winners
---@field xjit jitprof.OpenJ9Option? the last -Xjit with a value
---@field asked jitprof.OpenJ9Option? the last of those with perfTool
---@field flag jitprof.OpenJ9Option? the last -XX:+PerfTool or -XX:-PerfTool
---@field no_jit jitprof.OpenJ9Option? what turns the compiler off
---@field merges boolean?

---What is in braces or parentheses is a filter of methods, or applies to those only.
---@param xjit string
---@return boolean
local function has_perf_tool(xjit)
  local plain = xjit:lower():gsub("{[^{}]*}", ""):gsub("%([^()]*%)", "")
  return (plain .. ","):find "[:,]perftool," ~= nil
end

---@param options jitprof.OpenJ9Option[]
---@return jitprof.OpenJ9Winners
local function find_winners(options)
  local last = {}
  for _, option in ipairs(options) do
    local text = option.text
    -- What that variable gives is added to the winning -Xjit, and displaces none.
    if text:find "^%-Xjit:" and option.source ~= "IBM_MIXED_MODE_THRESHOLD" then
      last.xjit, last.no_jit = option, nil
      last.asked = has_perf_tool(text) and option or last.asked
    elseif text == "-Xjit" or text == "-Xint" or text == "-Xnojit" then
      last.no_jit = text ~= "-Xjit" and option or nil
    elseif text:find "^%-XX:[+-]PerfTool$" then
      last.flag = option
    elseif text:find "^%-XX:[+-]MergeCompilerOptions$" then
      last.merges = text:sub(5, 5) == "+"
    end
  end
  return last
end

---@param last jitprof.OpenJ9Winners
---@return string
local function with_flag(last)
  if last.flag and last.flag.text == "-XX:-PerfTool" then
    return ("-XX:+PerfTool in place of -XX:-PerfTool in %s"):format(last.flag.source)
  end
  return "-XX:+PerfTool, for example in OPENJ9_JAVA_OPTIONS"
end

---@param last jitprof.OpenJ9Winners
---@return string
local function with_xjit(last)
  local xjit = last.xjit
  if not xjit then
    return "-Xjit:perfTool, for example in OPENJ9_JAVA_OPTIONS"
  elseif #xjit.text > LONGEST_SHOWN then
    return ("perfTool added to the last -Xjit in %s"):format(xjit.source)
  end
  local merged = xjit.text:gsub("^%-Xjit:", "%0perfTool,"):gsub(",$", "")
  return ("%s in place of the last -Xjit in %s"):format(merged, xjit.source)
end

---Says why there is no map, where the options tell, and what to restart the JVM with.
---@param options jitprof.OpenJ9Option[]
---@param version string?
---@return string? cause
---@return string change
function advice.explain(options, version)
  local last = find_winners(options)
  local major, minor = (version or ""):match "^(%d+)%.(%d+)"
  local release = major and 1000 * tonumber(major) + tonumber(minor) or math.huge
  local has_flag = release >= PERF_TOOL_SINCE
  local flag_is_on = last.flag and last.flag.text == "-XX:+PerfTool"
  local merges = last.merges and release >= MERGE_SINCE

  local change = has_flag and with_flag(last) or with_xjit(last)
  if not version then
    change = ("%s (before OpenJ9 0.35: %s)"):format(change, with_xjit(last))
  end
  if last.no_jit then
    return ("%s in %s turns the compiler off"):format(last.no_jit.text, last.no_jit.source),
      ("%s, and without %s"):format(change, last.no_jit.text)
  elseif flag_is_on and has_flag or last.asked and (merges or last.asked == last.xjit) then
    local if_old = not version
      and flag_is_on
      and (" (before OpenJ9 0.35: %s)"):format(with_xjit(last))
    return "it was asked to, so it has compiled nothing yet or could not write to /tmp",
      "a writable /tmp" .. (if_old or "")
  elseif last.asked then
    local cause = "perfTool in %s is overridden by a later -Xjit in %s"
    return cause:format(last.asked.source, last.xjit.source), change
  elseif flag_is_on then
    return "-XX:+PerfTool needs OpenJ9 0.35", change
  end
  return last.flag and ("-XX:-PerfTool in %s turns it off"):format(last.flag.source), change
end

return advice
