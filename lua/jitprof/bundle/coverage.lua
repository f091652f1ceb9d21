-- Measures and judges how much of a profile has names and whole stacks. Every figure is a share of
-- weight, from the samples that were read, so one rule serves captures, bundles and perf's files.
local field = require "jitprof.report.field"
local findings = require "jitprof.bundle.findings"
local json = require "jitprof.json"
local remedies = require "jitprof.bundle.remedies"
local units = require "jitprof.units"

local coverage = {}

local percent = units.percent

local CAUSES_LISTED = 20
local GAP_LIMIT = 0.1
local WORTH_A_NOTE = 0.01
-- Generated code is the application's own, so less of it may lack a name.
local GENERATED_LIMIT, GENERATED_FROM_SAMPLES = 0.05, 100
local NO_STACK, NO_ROOT = "[no stack]", "[no evidence of a root]"

---@class jitprof.Share
---@field cause string
---@field samples integer
---@field fraction number of the weight

---@param gaps jitprof.native.Gap[]
---@param weight integer of the whole profile
---@return jitprof.Share[]
local function describe_gaps(gaps, weight)
  local listed = json.array()
  for index, gap in ipairs(gaps) do
    if index <= CAUSES_LISTED then
      listed[index] =
        { cause = gap.cause == "" and NO_ROOT or gap.cause, samples = 0, fraction = 0 }
    else
      listed[CAUSES_LISTED].cause = "[other]"
    end
    local row = listed[#listed]
    row.samples = row.samples + gap.amount.count
    row.fraction = units.rounded(row.fraction + gap.amount.weight / weight)
  end
  return listed
end

---@param shares jitprof.Share[]
---@return number
local function sum(shares)
  local total = 0
  for _, share in ipairs(shares) do
    total = total + share.fraction
  end
  return total
end

---@param shares jitprof.Share[]
---@return string
local function list_causes(shares)
  local parts = {}
  for index, share in ipairs(shares) do
    if index == 1 or index <= 3 and share.fraction >= WORTH_A_NOTE then
      table.insert(parts, ("%s (%s)"):format(share.cause, percent(share.fraction)))
    end
  end
  return table.concat(parts, ", ")
end

local NAME_MESSAGES = {
  ["jit-code-unnamed"] = "%s of the profile is in generated code with no certain name: %s",
  ["kernel-symbols-hidden"] = "%s of the profile is in kernel code that has no names",
  ["symbols-missing"] = "%s of the profile is in code with no symbols: %s",
}
local NAME_CODES = { "jit-code-unnamed", "symbols-missing", "kernel-symbols-hidden" }

---@param shares jitprof.Share[]
---@param code string
---@return jitprof.Share[] those whose cause this finding is about
local function shares_of(shares, code)
  local kept = {}
  for _, share in ipairs(shares) do
    local own = "symbols-missing"
    if share.cause == "kernel" then
      own = "kernel-symbols-hidden"
    elseif share.cause == NO_STACK then
      own = "waits-without-stack"
    elseif share.cause:find "^%[" and share.cause ~= "[other]" then
      own = "jit-code-unnamed"
    end
    if own == code then
      table.insert(kept, share)
    end
  end
  return kept
end

---@alias jitprof.Report fun(degrades: boolean, code: string, message: string, cause: string?)

---@param unnamed jitprof.Share[]
---@param uncharged jitprof.Share[]
---@param samples integer
---@param report jitprof.Report
local function judge_names(unnamed, uncharged, samples, report)
  local total, worst, fractions = 0, NAME_CODES[1], {}
  for _, code in ipairs(NAME_CODES) do
    fractions[code] = sum(shares_of(uncharged, code))
    total = total + fractions[code]
    if fractions[code] > fractions[worst] then
      worst = code
    end
  end
  for _, code in ipairs(NAME_CODES) do
    local is_generated, limit = code == "jit-code-unnamed", GAP_LIMIT
    if is_generated and samples >= GENERATED_FROM_SAMPLES then
      limit = GENERATED_LIMIT
    end
    -- Leave out unnamed stubs that a named method called. Always count a library without symbols,
    -- because the user can supply them.
    local shares = shares_of(is_generated and uncharged or unnamed, code)
    local degrades = fractions[code] > limit or code == worst and total > GAP_LIMIT
    if degrades or sum(shares) >= WORTH_A_NOTE then
      local message = NAME_MESSAGES[code]:format(percent(sum(shares)), list_causes(shares))
      report(degrades, code, message, shares[1].cause)
    end
  end
end

---@param unrooted jitprof.Share[]
---@param report jitprof.Report
local function judge_stacks(unrooted, report)
  local stackless, cut = shares_of(unrooted, "waits-without-stack"), {}
  for _, share in ipairs(unrooted) do
    if share.cause ~= NO_STACK then
      table.insert(cut, share)
    end
  end
  local is_over = sum(unrooted) > GAP_LIMIT
  if sum(stackless) >= WORTH_A_NOTE then
    local message = "%s of the time has no stack: it was in threads that could not be read, or in "
      .. "stretches too short and rare to be sampled"
    local degrades = is_over and sum(stackless) > math.min(sum(cut), GAP_LIMIT)
    report(degrades, "waits-without-stack", message:format(percent(sum(stackless))))
  end
  if is_over and sum(cut) >= math.min(sum(stackless), GAP_LIMIT) then
    local message = "%s of the profile is in stacks that may be incomplete, so the totals "
      .. "of callers may be too low: %s"
    report(
      true,
      "stacks-incomplete",
      message:format(percent(sum(cut)), list_causes(cut)),
      cut[1].cause
    )
  end
end

---@param processes table[] of the manifest
---@param gaps table<string, jitprof.Share[]>
---@param report jitprof.Report
local function judge_interpreters(processes, gaps, report)
  local largest = gaps.uninterpreted[1] or { fraction = 0 }
  for _, process in ipairs(processes) do
    local name, share = field(process, "string", "name"), field(process, "number", "share") or 0
    for _, gap in ipairs(gaps.unnamed) do
      local fraction = math.min(gap.fraction, share)
      if gap.cause == remedies.GENERATED_BY[name] and fraction > largest.fraction then
        largest = { cause = name, fraction = fraction, samples = gap.samples }
      end
    end
  end
  if largest.fraction >= WORTH_A_NOTE then
    local message =
      "%s of the profile is %s code, but its stacks show only the runtime's native frames"
    local language = remedies.INTERPRETERS[largest.cause].language
    report(
      true,
      "frames-unread",
      message:format(percent(largest.fraction), language),
      largest.cause
    )
  end
end

---Sets the manifest's `coverage` from `stacks`, and adds the findings that it does not have yet.
---A verdict of "complete" becomes "degraded" if there is any reason.
---@param manifest table
---@param stacks jitprof.native.Profile
function coverage.judge(manifest, stacks)
  local totals = stacks:totals()
  local weight, gaps = math.max(totals.all.weight, 1), stacks:gaps(remedies.INTERPRETERS)
  for kind, list in pairs(gaps) do
    gaps[kind] = describe_gaps(list, weight)
  end
  local has_samples = totals.all.count > 0
  manifest.coverage = {
    named = has_samples and units.rounded(totals.named.weight / weight) or json.null,
    rooted = has_samples and units.rounded(totals.rooted.weight / weight) or json.null,
    unnamed = gaps.unnamed,
    unrooted = gaps.unrooted,
  }

  manifest.reasons = field(manifest, "table", "reasons") or json.array()
  manifest.notes = field(manifest, "table", "notes") or json.array()
  ---@type jitprof.Report
  local function report(degrades, code, message, cause)
    local noted = findings.place(manifest.notes, code)
    if findings.place(manifest.reasons, code) or noted and not degrades then
      return
    elseif noted then
      table.remove(manifest.notes, noted)
    end
    local remedy = remedies.choose(manifest, code, cause)
    local list = degrades and manifest.reasons or manifest.notes
    table.insert(list, { code = code, message = message, remedy = remedy })
  end
  judge_interpreters(field(manifest, "table", "processes") or {}, gaps, report)
  judge_names(gaps.unnamed, gaps.uncharged, totals.all.count, report)
  judge_stacks(gaps.unrooted, report)
  if manifest.verdict == "complete" and manifest.reasons[1] then
    manifest.verdict = "degraded"
  end
end

return coverage
