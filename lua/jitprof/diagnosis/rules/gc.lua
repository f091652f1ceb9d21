-- Garbage collection, and the allocation that brings it about.
local ALLOCATING = {
  "MemAllocator::*",
  "OptoRuntime::new_*",
  "Runtime1::new_*",
  "GCHeap::Alloc*",
  "runtime.mallocgc*",
  "v8::internal::Runtime_Allocate*",
}

---@param row jitprof.Blame
local function is_not_collecting(row)
  return row.activity ~= "gc"
end

---Without symbols, .NET's allocator is only known by the memory that it clears.
---@param case jitprof.Case
---@return jitprof.Portion
local function unnamed_allocation(case)
  local unnamed = case:samples({ "[.NET runtime under *" }):where(function(row)
    local is_waiting = row.callee and row.callee.name:find "^System%.Threading%."
    local is_free = row.method and case:explained(row.method.name) == 0
    return is_free and not is_waiting and is_not_collecting(row)
  end)
  local clearing = unnamed:where(function(row)
    return row.leaf.name:find "memset"
  end)
  local is_likely = clearing.weight >= 0.02 * unnamed.weight or case:activity("gc").share >= 0.02
  return unnamed:where(function()
    return is_likely
  end)
end

---The command for the recipe `alloc`, which takes one JVM. The command names a pid, unless the
---target is a pod or a container with only one JVM.
---@param case jitprof.Case
---@return string?
local function run_alloc(case)
  local jvms, selection = case:pids_of "hotspot", case.manifest.selection
  local kind = type(selection) == "table" and selection.kind
  if not jvms[1] then
    return nil
  elseif not jvms[2] and (kind == "pod" or kind == "container") then
    return case:run "alloc"
  end
  return case:run("alloc", jvms[1])
end

---@type jitprof.Rule
return {
  kinds = { "on-cpu", "wall" },
  order = 20,
  find = function(case)
    local allocating = case:samples(ALLOCATING):where(is_not_collecting)
    local unnamed = unnamed_allocation(case)
    local garbage = case:activity("gc"):plus(allocating):plus(unnamed)
    if not case:stands_out(garbage, 0.15) then
      return
    end
    local what = "garbage collection"
    if unnamed.weight > garbage.weight / 10 then
      what = "what looks like allocation and garbage collection"
    elseif allocating.weight > garbage.weight / 10 then
      what = "allocation and garbage collection"
    end
    local under, frames = case:blame(garbage, "under")
    case:add {
      code = "gc",
      share = garbage.share,
      message = ("%s goes into %s%s."):format(case:share(garbage), what, under),
      frames = frames,
      next = run_alloc(case) or case:report { callers = frames[1] },
    }
  end,
}
