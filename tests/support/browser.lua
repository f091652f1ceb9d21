-- Drives a page in headless Chromium and Firefox. Anything on the console, and any request, fails
-- the test.
--
-- A visit opens a file, waits for an element with `data-ready` and runs `steps`, which is
-- JavaScript. It returns what that put in `seen`. The steps also have Puppeteer's `page`,
-- open(path), address(), painted(), waitUntil(function, values...), text(selector), rows(selector),
-- shot(path) and point(selector, share of its width, pixels down).
-- A screen is {width, height, dark, touch}.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local json = require "jitprof.json"
local t = require "tests.support.check"
local workloads = require "tests.support.workloads"

local browser = {}

local PROGRAMS = { Chromium = "chromium", Firefox = "firefox-esr" }
local VISIT_SECONDS = 120

-- Starts the program that holds the browsers, and returns a function that visits with one of them.
local function start_driver()
  local library = workloads.tools .. "/npm/node_modules/puppeteer-core"
  t.need(fs.stat(library), "puppeteer-core")
  local home = t.scratch()
  local driver = command.spawn(
    { workloads.program "node", "tests/support/browser.js", library },
    { stdin = "pipe", stdout = "pipe", env = { HOME = home, TMPDIR = home } }
  )
  t.defer(function()
    driver.stdin:close()
    if not driver:wait(20) then
      driver:signal "TERM" -- on which Puppeteer ends its browsers
      driver:wait(5)
    end
    driver:close()
  end)

  local visits = 0
  return function(name, path, steps, screen)
    visits = visits + 1
    local request = { number = visits, browser = name, path = path, steps = steps }
    request.executable = workloads.program(PROGRAMS[name])
    for key, value in pairs(screen or {}) do
      request[key] = value
    end
    driver.stdin:write(json.encode(request) .. "\n")
    local outcome
    repeat -- past the answer to a visit whose test gave up
      outcome = assert(json.decode(assert(driver.stdout:read_line(VISIT_SECONDS), "node ended")))
    until outcome.number == visits
    t.equal(table.concat(outcome.problems, "\n"), "")
    return outcome.seen
  end
end

-- One visit, in a Chromium of its own.
function browser.visit(path, steps, screen)
  return start_driver()("Chromium", path, steps, screen)
end

local shared_visit

-- Declares a test for each browser. `body` gets visit(path, steps, screen?) and the browser's name.
-- The tests of a file share their browsers.
function browser.test(title, body, options)
  if not shared_visit then
    shared_visit = start_driver()
    t.defer(function()
      shared_visit = nil
    end)
  end
  for _, name in ipairs { "Chromium", "Firefox" } do
    t.test(("%s: %s"):format(name, title), function()
      body(function(...)
        return shared_visit(name, ...)
      end, name)
    end, options)
  end
end

return browser
