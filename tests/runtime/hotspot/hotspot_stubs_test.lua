-- slow
-- The VM's stubs, in a program where each kind has one caller by construction.
local java = require "tests.support.java"
local t = require "tests.support.check"

local FLAGS = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Stubs::* "
  .. "-XX:CompileCommand=exclude,Stubs::interpreted -Xbatch -XX:CompileThreshold=1000 "
local TURN = "^;Stubs.main;Stubs.turn;"

local ADAPTER, RETURN = ";[I2C/C2I adapters];", ";[Interpreter: ireturn];"
local rarely_seen = {}

-- Returns how many samples are in the stub.
local function count_only_under(stacks, stub, caller)
  local found, misplaced = java.matching(java.matching(stacks, stub), TURN .. caller .. stub)
  t.equal(java.count(misplaced), 0, java.describe(misplaced))
  return java.count(found)
end

for _, version in ipairs { 8, 11, 17, 21, 25 } do
  for compiler, flag in pairs { C1 = "-XX:TieredStopAtLevel=1", C2 = "-XX:-TieredCompilation" } do
    local title = "JDK %d, %s: stubs have the VM's names, under their callers"
    t.test(title:format(version, compiler), function()
      local bundle = java.profile(version, FLAGS .. flag .. " Stubs", 0.8, "-F", 4999)
      local stacks = java.certain(java.main_thread(bundle))
      t.at_least(count_only_under(stacks, ";[vtable stub];", "Stubs.virtuals"), 1, "vtable")
      t.at_least(count_only_under(stacks, ";[itable stub];", "Stubs.interfaces"), 1, "itable")
      -- While main is interpreted, its own calls take an adapter too.
      local in_turn = java.matching(stacks, ";Stubs.turn;")
      for _, stub in ipairs { ADAPTER, RETURN } do
        local count = count_only_under(stub == ADAPTER and in_turn or stacks, stub, "Stubs.adapts")
        rarely_seen[stub] = (rarely_seen[stub] or 0) + count
      end
      t.equal(java.matching(stacks, ";Stubs.adapts;Stubs.adapts;"), {})
      java.expect(stacks, TURN .. "Stubs.copies;jbyte_*arraycopy;", 0)

      local throwing = java.matching(stacks, function(stack)
        return stack.text:find "[Ee]xception" or stack.text:find "rethrow"
      end)
      java.expect(throwing, TURN .. "Stubs.catches;", 0.995)
      java.expect(stacks, "^;Stubs.main;", 0.999)
      t.at_least(bundle.manifest.coverage.named, 0.95, bundle.stdout)
    end)
  end
end

-- These are a few instructions long, and one capture expects as few as two samples in them.
t.test("the captures above, together, have samples in an adapter and in a return", function()
  t.at_least(rarely_seen[ADAPTER] or 0, 1, ADAPTER)
  t.at_least(rarely_seen[RETURN] or 0, 1, RETURN)
end)
