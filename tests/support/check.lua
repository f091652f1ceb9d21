-- What test files use: declaring tests, assertions, and things that last for one test.
local errors = require "jitprof.errors"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local system = require "jitprof.system"
local text = require "jitprof.text"

local MOST_SIGMAS = 5
local FEWEST_SAMPLES = 30 -- with fewer, nearly any share would pass

local t = {
  declared = {}, -- for the runner, which empties all three
  deferred = {},
  deferred_by_file = {},
}

--- `options.timeout` replaces the usual deadline, in seconds.
function t.test(title, fn, options)
  table.insert(t.declared, { title = title, fn = fn, timeout = options and options.timeout })
end

--- Runs after the test, however it ends; the last one deferred runs first.
function t.defer(fn)
  table.insert(t.deferred, fn)
end

function t.skip(reason)
  errors.fail("test-skipped", reason)
end

function t.need(condition, what)
  if not condition and os.getenv "CI" == "true" then
    error("CI must provide " .. what, 2)
  end
  return condition or t.skip("needs " .. what)
end

local scratch_count, is_making_for_file = 0, false

--- A new folder that every user can read.
function t.scratch()
  scratch_count = scratch_count + 1
  local path = ("/tmp/jitprof-test-%d-%d"):format(system.pid(), scratch_count)
  if not fs.make_directory(path) then
    return t.scratch()
  end
  fs.set_permissions(path, tonumber("755", 8))
  table.insert(is_making_for_file and t.deferred_by_file or t.deferred, function()
    fs.remove_tree(path)
  end)
  return path
end

--- Returns a function that calls `make` for the first test of a file that asks, and gives later
--- ones the same result. Its scratch folders last until the file ends; nothing else does.
function t.once(make)
  local made
  return function()
    if made == nil then
      local was_making = is_making_for_file
      is_making_for_file = true
      local _ <close> = setmetatable({}, {
        __close = function()
          is_making_for_file = was_making
        end,
      })
      made = make()
      table.insert(t.deferred_by_file, function()
        made = nil
      end)
    end
    return made
  end
end

local function show(value, depth)
  if type(value) == "string" then
    local shown = #value > 4000 and value:sub(1, 4000) .. "..." or value
    return '"' .. shown:gsub("[^\n]+", text.printable) .. '"'
  elseif type(value) ~= "table" or value == json.null or errors.is(value) then
    return tostring(value)
  elseif depth == 4 then
    return "{...}"
  end
  local items, named = {}, {}
  for index, item in ipairs(value) do
    items[index] = show(item, (depth or 0) + 1)
  end
  for key, item in pairs(value) do
    if not items[key] then
      table.insert(named, tostring(key) .. " = " .. show(item, (depth or 0) + 1))
    end
  end
  table.sort(named)
  return "{" .. table.concat(table.move(named, 1, #named, #items + 1, items), ", ") .. "}"
end

local function same(left, right)
  if left == right then
    return true
  elseif type(left) ~= "table" or type(right) ~= "table" then
    return false
  elseif left == json.null or right == json.null then
    return false
  end
  for key, value in pairs(left) do
    if not same(value, right[key]) then
      return false
    end
  end
  for key in pairs(right) do
    if left[key] == nil then
      return false
    end
  end
  return true
end

-- Each assertion takes a last, optional argument that says what is being checked.
local function complaint(label, expectation, actual)
  local caller = debug.getinfo(4, "Sl")
  local prefix = label and tostring(label) .. ": " or ""
  local words = "%s:%d: %sexpected %s, got %s"
  return words:format(caller.short_src, caller.currentline, prefix, expectation, show(actual))
end

local function expect(holds, label, expectation, actual)
  if not holds then
    error(complaint(label, expectation, actual), 0)
  end
end

function t.equal(actual, expected, label)
  local holds = same(actual, expected)
  expect(holds, label, holds or show(expected), actual)
end

function t.near(actual, expected, tolerance, label)
  local holds = type(actual) == "number" and math.abs(actual - expected) <= tolerance
  expect(holds, label, ("%s within %s"):format(expected, tolerance), actual)
end

function t.at_least(actual, least, label)
  expect(type(actual) == "number" and actual >= least, label, "at least " .. least, actual)
end

function t.at_most(actual, most, label)
  expect(type(actual) == "number" and actual <= most, label, "at most " .. most, actual)
end

-- How far `seen` is from the true share `p`, in standard deviations of `total` draws. This is the
-- likelihood ratio, which unlike the normal approximation also holds near 0 and 1.
local function sigmas(seen, p, total)
  local divergence = 0
  if seen > 0 then
    divergence = seen * math.log(seen / p)
  end
  if seen < 1 then
    divergence = divergence + (1 - seen) * math.log((1 - seen) / (1 - p))
  end
  return math.sqrt(2 * total * math.max(divergence, 0))
end

--- `count` of `total` samples is within five sigma of the true share `expected`. That is a number,
--- or {least, most} for a one-sided claim or a workload with a known bias.
function t.share(count, total, expected, label)
  expect(total >= FEWEST_SAMPLES, label, FEWEST_SAMPLES .. " samples or more to judge", total)
  local least, most = expected, expected
  if type(expected) == "table" then
    least, most = expected[1], expected[2]
  end
  local seen = count / total
  local nearest = math.min(math.max(seen, least), most)
  local holds = seen >= 0 and seen <= 1 and sigmas(seen, nearest, total) <= MOST_SIGMAS
  expect(holds, label, ("a share of %s in %d samples"):format(show(expected), total), seen)
end

function t.contains(actual, part, label)
  local holds = type(actual) == "string" and actual:find(part, 1, true)
  expect(holds, label, "text with " .. show(part), actual)
end

function t.lacks(actual, part, label)
  local holds = type(actual) == "string" and not actual:find(part, 1, true)
  expect(holds, label, "text without " .. show(part), actual)
end

function t.truthy(actual, label)
  expect(actual, label, "a true value", actual)
  return actual
end

--- `expected` is the error's code, or words of its text. Returns the error.
function t.raises(fn, expected, label)
  local ok, failure = pcall(fn)
  if errors.is(failure, "test-skipped") or errors.is(failure, "test-deadline") then
    error(failure)
  end
  local holds = not ok
    and (errors.is(failure, expected) or errors.describe(failure):find(expected or "", 1, true))
  expect(holds, label, "an error with " .. show(expected), ok and "no error" or failure)
  return failure
end

return t
