-- What helps against a gap in names or stacks. That depends on how the profile was taken, because a
-- remedy must never be the command that was just run.
local field = require "jitprof.report.field"
local findings = require "jitprof.bundle.findings"
local kinds = require "jitprof.bundle.kinds"
local perf_access = require "jitprof.capture.perf_access"
local runtime = require "jitprof.runtime"

local remedies = {}

local PYTHON =
  { language = "Python", remedy = "jitprof run python, which reads Python 3.8 to 3.15" }
local RUBY = { language = "Ruby", remedy = "use a profiler for Ruby, such as rbspy" }
local LUA = { language = "Lua", remedy = "use a profiler for Lua, such as LuaJIT's -jp" }
local ERLANG = { language = "Erlang", remedy = "start it with +JPperf true, to write a perf map" }

---Interpreters whose own frames jitprof does not read, by a function that runs their code.
---@type table<string, {language: string, remedy: string}>
remedies.INTERPRETERS = {
  _PyEval_EvalFrameDefault = PYTHON,
  PyEval_EvalFrameEx = PYTHON,
  vm_exec_core = RUBY,
  rb_vm_exec = RUBY,
  execute_ex = { language = "PHP", remedy = "use a profiler for PHP, such as phpspy" },
  Perl_runops_standard = { language = "Perl", remedy = "use a profiler for Perl, such as NYTProf" },
  luaV_execute = LUA,
  lua_pcall = LUA,
  lua_pcallk = LUA,
  lua_resume = LUA,
  ["beam.smp"] = ERLANG,
  luajit = LUA,
}

---Interpreters with a JIT compiler leave no such function on the stack. They are recognised by the
---program's name, and by the label that their generated code gets when no perf map names it.
remedies.GENERATED_BY = { ["beam.smp"] = "memfd:vmem", luajit = "[unknown JIT code]" }

local ONLY_SELF_TIME = "rely on the self column, which is right, and not on the totals"

---@class jitprof.HowTaken
---@field runtime string?
---@field follows_frame_pointers boolean
---@field manifest table

---Says how to get the BPF copier, for a capture in which perf copied the stacks.
---@param manifest table
---@param need string what only the BPF copier can do
---@return string
function remedies.how_to_get_copier(manifest, need)
  local problem = field(manifest, "string", "sampling", "copier_problem")
  if not problem then
    return need .. "; leave out --copier perf"
  end
  local step = "BPF needs root, or CAP_BPF and CAP_PERFMON, and a supported kernel"
  if not kinds.of(manifest).is_interval and manifest.event ~= "cpu-clock" then
    step = "leave out --event"
  end
  return ("%s, and BPF was not used (%s); %s"):format(need, problem, step)
end

---The remedy of a finding that says why generated code has no names, if there is one.
---@param manifest table
---@return string?
local function for_known_cause(manifest)
  for _, each in ipairs(runtime.all()) do
    for _, code in ipairs(each.causes or {}) do
      for _, list in ipairs { manifest.reasons, manifest.notes } do
        local remedy = field(list[findings.place(list, code)], "string", "remedy")
        if remedy then
          return remedy
        end
      end
    end
  end
  return field(
    manifest.reasons[findings.place(manifest.reasons, "frames-unread")],
    "string",
    "remedy"
  )
end

---@param manifest table
---@return string
local function for_generated_code(manifest)
  if manifest.recipe == "native" then
    return "use the recipe auto, which reads the runtime of every process"
  end
  return "have the runtime that generates it write a perf map or a jitdump, and use the recipe node"
end

---@param taken jitprof.HowTaken
---@param cause string?
---@return string
local function for_stacks(taken, cause)
  if taken.runtime == "native" and taken.follows_frame_pointers then
    local is_32_bit = findings.place(taken.manifest.notes, "32-bit-process")
    return is_32_bit and "build it with -fno-omit-frame-pointer" or "--unwind stack-copy"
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
    return "--symfs DIR, with the exact files that ran or their debug files"
  elseif code == "kernel-symbols-hidden" then
    return "read the file as root on the machine that recorded it, before that reboots"
  elseif manifest.symbol_files then
    return "give the file that the process wrote in the same run, or record with jitprof run"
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
  local own = runtime.named(taken.runtime)
  local advice
  if code == "jit-code-unnamed" then
    advice = for_known_cause(manifest)
  end
  if not advice and own and own.advise then
    advice = own.advise(code, taken, cause)
  end
  if code == "frames-unread" then
    if advice and not manifest.source then
      return advice
    end
    return remedies.INTERPRETERS[cause].remedy
  elseif manifest.source then
    return for_perf_data(manifest, code)
  elseif advice then
    return advice
  elseif code == "jit-code-unnamed" then
    return for_generated_code(manifest)
  elseif code == "stacks-incomplete" then
    return for_stacks(taken, cause)
  elseif code == "kernel-symbols-hidden" then
    return perf_access.how_to_see_kernel_symbols(field(manifest, "number", "host", "kptr_restrict"))
  elseif code == "waits-without-stack" then
    local sooner = manifest.kind == "wall" and "a higher -F or a longer -d" or "a longer -d"
    return ("capture again as root, with %s; jitprof report BUNDLE --ignore '[no stack]' "):format(
      sooner
    ) .. "shows the rest alone"
  end
  return "install the debug files of that code, or give their folder with --debug-dir"
end

return remedies
