-- Java's own names for threads, which the kernel cuts at 15 bytes or never hears.
local captures = require "tests.support.captures"
local java = require "tests.support.java"
local pod = require "tests.support.pod"
local t = require "tests.support.check"

local WORKERS = {
  "payment-service-worker-pool-1",
  "payment-service-worker-pool-2",
  "dépôt-de-données-principal",
  "注文-🚀-processing-thread",
}

local function expect_full_names(bundle)
  local named = 0
  for _, name in ipairs(WORKERS) do
    named = named + java.count(java.expect(java.stacks(bundle, name), ";Scenes.busy;", 0.95))
  end
  local busy = java.matching(java.stacks(bundle), ";Scenes.busy;")
  t.at_least(named, 0.9 * java.count(busy), java.describe(busy))
  java.expect(java.stacks(bundle, "main"), "^;Scenes.main;", 0.95)
end

for _, case in ipairs {
  { 8, "" },
  { 8, "-XX:-UseCompressedOops" },
  { 11, "" },
  { 17, "-XX:-UseCompressedOops -XX:-UseCompressedClassPointers -XX:-CompactStrings" },
  { 17, "-XX:+UseZGC" },
  { 21, "-XX:+UseZGC" },
  { 21, "-XX:+UseZGC -XX:+ZGenerational" },
  { 25, "-XX:+UseZGC" },
  { 25, "-XX:+UseCompactObjectHeaders" },
} do
  local version, flags = table.unpack(case)
  t.test(("JDK %d: threads have their full names %s"):format(version, flags), function()
    expect_full_names(java.profile(version, flags .. " Scenes names 0", 0.6))
  end)
end

-- The JVM gives the kernel an emoji as two surrogates, which are no UTF-8.
local KERNEL_NAME_WITH_EMOJI = [[注文-\xed\xa0\xbd\xed\xba\x80-p]]

local function is_true_name(thread)
  for _, name in ipairs(WORKERS) do
    if thread == name or thread == name:sub(1, 15) or thread == KERNEL_NAME_WITH_EMOJI then
      return true
    end
  end
end

for _, collector in ipairs { "G1", "Z" } do
  t.test(
    ("while %s GC moves the heap, a name is full or the kernel's"):format(collector),
    function()
      local bundle =
        java.profile(25, "-XX:+Use" .. collector .. "GC -Dlitter=true Scenes names 0", 1)
      local busy = java.expect(java.stacks(bundle), ";Scenes.busy;", 0)
      java.expect(busy, function(stack)
        return is_true_name(stack.thread)
      end, 1)
    end
  )
end

t.test("among 2,000 threads in a container too, and perf shows the same names", function()
  local started = pod.start { command = java.command(17, "Scenes names 2000") }
  local bundle = java.capture(started.pid, 0.6)
  expect_full_names(bundle)
  t.equal(bundle.manifest.samples.lost, 0)
  local shown = captures.perf("script", "-G", "-F", "comm", "-i", bundle.path .. "/perf.data")
  for _, name in ipairs(WORKERS) do
    local _, count = shown:gsub(name:gsub("%-", "%%-"), "")
    t.equal(count, java.count(java.stacks(bundle, name)), name)
  end
end)

t.test("a thread renamed for each request does not get another request's name", function()
  local stacks = java.stacks(java.profile(17, "Scenes renamed", 1.5))
  local requests = java.expect(stacks, ";Scenes.*Request;", 0.5)
  local wrong = java.matching(requests, function(stack)
    local full_name = "renamed-for-each-request-" .. stack.text:match ";Scenes%.(%l+)Request;"
    return stack.thread ~= full_name and stack.thread ~= full_name:sub(1, 15)
  end)
  -- Its first two names are read before it shows the habit.
  t.at_most(java.count(wrong), 0.05 * java.count(requests), java.describe(wrong))
end)
