-- What helps against a gap in names or stacks. That depends on how the profile was taken, because a
-- remedy must never be the command that was just run.
local field = require "jitprof.report.field"
local findings = require "jitprof.bundle.findings"
local perf_access = require "jitprof.capture.perf_access"

local remedies = {}

local PYTHON = {
  language = "Python",
  remedy = "start Python 3.12 or later with -X perf and use the recipe node; or use py-spy",
}
local RUBY = { language = "Ruby", remedy = "use a profiler for Ruby, such as rbspy" }

---The main loops of interpreters whose own frames jitprof does not read.
---@type table<string, {language: string, remedy: string}>
remedies.INTERPRETERS = {
  _PyEval_EvalFrameDefault = PYTHON,
  PyEval_EvalFrameEx = PYTHON,
  vm_exec_core = RUBY,
  rb_vm_exec = RUBY,
  execute_ex = { language = "PHP", remedy = "use a profiler for PHP, such as phpspy" },
  Perl_runops_standard = { language = "Perl", remedy = "use a profiler for Perl, such as NYTProf" },
}

-- Each of these findings says why generated code has no names, and has the remedy for that.
local CAUSES_OF_UNNAMED_CODE =
  [[jvm-not-understood perf-map-missing names-incomplete diagnostics-off
  memory-tight rundown-unsafe no-rundown trace-gapped]]

local ONLY_SELF_TIME = "go by the self column, which is right, and not by the totals"

---@class jitprof.HowTaken
---@field runtime string?
---@field follows_frame_pointers boolean
---@field manifest table

---@param taken jitprof.HowTaken
---@return string
local function for_generated_code(taken)
  for code in CAUSES_OF_UNNAMED_CODE:gmatch "%S+" do
    for _, list in ipairs { taken.manifest.reasons, taken.manifest.notes } do
      local remedy = field(list[findings.place(list, code)], "string", "remedy")
      if remedy then
        return remedy
      end
    end
  end
  if taken.runtime == "hotspot" and taken.follows_frame_pointers then
    return "--mode outside, which also names interpreted methods"
  elseif taken.runtime == "hotspot" then
    return "--mode agent, which hears of each change to the JVM's code as it happens"
  elseif taken.runtime == "native" then
    return "use the recipe of the runtime that generates it: hotspot, openj9, dotnet, or node for "
      .. "any that writes a perf map"
  end
  return "if it is another process's code, capture that one by its --pid; otherwise have the "
    .. "runtime write a perf map or a jitdump, and use the recipe node"
end

---@param taken jitprof.HowTaken
---@param cause string?
---@return string
local function for_stacks(taken, cause)
  if taken.runtime == "hotspot" and taken.follows_frame_pointers then
    return "--mode outside, which needs no frame pointers"
  elseif taken.runtime == "native" and taken.follows_frame_pointers then
    local is_32_bit = findings.place(taken.manifest.notes, "32-bit-process")
    return is_32_bit and "build it with -fno-omit-frame-pointer" or "--unwind stack-copy"
  elseif cause == "[frames in the heap]" then
    return "for the callers in a virtual thread, use jcmd PID JFR.start; here, " .. ONLY_SELF_TIME
  elseif taken.runtime == "native" and cause and cause:find "unwind table" then
    return "build it with -fasynchronous-unwind-tables; until then, " .. ONLY_SELF_TIME
  end
  return ONLY_SELF_TIME
end

---@param manifest table of a file that perf wrote
---@param code string
---@return string
local function for_perf_data(manifest, code)
  if code == "stacks-incomplete" then
    return "record with jitprof run, which needs no frame pointers"
  elseif code == "symbols-missing" then
    return "--symfs DIR, with the very files that ran or their debug files"
  elseif code == "kernel-symbols-hidden" then
    return "read the file as root on the machine that recorded it, before that reboots"
  elseif manifest.symbol_files then
    return "give the file that the process wrote in this very run, or record with jitprof run"
  end
  return "--map FILE, --jitdump FILE or --nettrace FILE, from the process that was sampled"
end

---@param manifest table
---@param code string of a finding about coverage
---@param cause string? the largest
---@return string
function remedies.choose(manifest, code, cause)
  local taken = {
    runtime = field(manifest, "string", "target", "runtime"),
    follows_frame_pointers = field(manifest, "string", "sampling", "unwind") == "frame-pointer",
    manifest = manifest,
  }
  if code == "frames-unread" then
    return remedies.INTERPRETERS[cause].remedy
  elseif manifest.source then
    return for_perf_data(manifest, code)
  elseif code == "jit-code-unnamed" then
    return for_generated_code(taken)
  elseif code == "stacks-incomplete" then
    return for_stacks(taken, cause)
  elseif code == "kernel-symbols-hidden" then
    return perf_access.how_to_see_kernel_symbols(field(manifest, "number", "host", "kptr_restrict"))
  elseif code == "waits-without-stack" then
    return "for threads that never wake, take a thread dump (jcmd PID Thread.print, or eu-stack -p "
      .. "PID); jitprof report BUNDLE --ignore '[no stack]' shows the other waits alone"
  end
  return "install the debug files of that code, or give their folder with --debug-dir"
end

return remedies
