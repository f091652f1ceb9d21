-- What the stacks of tests/workloads/CallTree.java can and must be.
local java = require "tests.support.java"
local t = require "tests.support.check"

local call_tree = {}

-- Who calls whom in CallTree.java, without the leading "CallTree".
local CALLEES = {
  [".main"] = ".turn",
  [".turn"] = ".neverCompiled .interfaces .virtuals .lambdas .exceptions .copies .allocates",
  [".neverCompiled"] = ".outer",
  [".outer"] = ".middle",
  [".middle"] = ".inner",
  [".inner"] = ".notInlined",
  [".interfaces"] = "$Circle.area $Square.area $Star.area",
  ["$Circle.area"] = ".round",
  ["$Square.area"] = ".straight",
  ["$Star.area"] = ".pointed",
  [".virtuals"] = "$Cat.speak $Dog.speak $Owl.speak",
  ["$Cat.speak"] = ".purr",
  ["$Dog.speak"] = ".bark",
  ["$Owl.speak"] = ".hoot",
  [".lambdas"] = "$$Lambda.applyAsLong",
  ["$$Lambda.applyAsLong"] = ".lambda$static$0",
  [".lambda$static$0"] = ".inLambda",
  [".exceptions"] = ".thrower",
}

local CALLER = { ["CallTree.main"] = "the root" }
call_tree.CALLER = CALLER
for caller, callees in pairs(CALLEES) do
  for callee in callees:gmatch "%S+" do
    CALLER["CallTree" .. callee] = "CallTree" .. caller
  end
end

function call_tree.chain_to(method)
  return CALLER[method] and call_tree.chain_to(CALLER[method]) .. method .. ";" or "^;"
end

function call_tree.expect_chains(stacks, leaves)
  for leaf in leaves:gmatch "%S+" do
    java.expect(stacks, call_tree.chain_to("CallTree." .. leaf), 0)
  end
end

local function is_possible(caller, callee)
  if callee:find "^j%l+_.*arraycopy" then
    -- Without DebugNonSafepoints the JVM does not record which inlined method calls a stub.
    return call_tree.chain_to("CallTree.copies"):find(";" .. caller .. ";", 1, true)
      or not caller:find "^CallTree"
  end
  return not callee:find "^CallTree" or CALLER[callee] == caller or caller:find "^%[broken"
end

-- No impossible call may truly hold more than one sample in 10,000.
function call_tree.expect_possible_edges(stacks)
  local impossible = {}
  for _, stack in ipairs(stacks) do
    for index, callee in ipairs(stack.frames) do
      local caller = stack.frames[index - 1] or "the root"
      if not is_possible(caller, callee) then
        local edge = caller .. " -> " .. callee
        impossible[edge] = impossible[edge] or {}
        table.insert(impossible[edge], stack)
      end
    end
  end
  for edge, holders in pairs(impossible) do
    t.share(java.count(holders), java.count(stacks), { 0, 0.0001 }, edge .. java.describe(holders))
  end
end

call_tree.SHAPING = "-XX:CompileCommand=quiet -XX:CompileCommand=exclude,CallTree::neverCompiled "
  .. "-XX:CompileCommand=dontinline,CallTree::notInlined "
call_tree.EXACT = "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints "
call_tree.LEAVES = "notInlined round straight pointed purr bark hoot inLambda thrower copies"

function call_tree.expect_kinds(bundle)
  local kinds = java.kinds(bundle)
  t.equal(kinds["CallTree.neverCompiled"], { interpreted = true })
  t.truthy(kinds["CallTree.inner"].inlined)
  t.truthy(kinds["CallTree.notInlined"].jit)
  t.equal(kinds["CallTree.notInlined"].inlined, nil)
end

return call_tree
