-- Holds the calls in a profile against the class files, as javap reads them.
local command = require "jitprof.command"
local fs = require "jitprof.fs"
local t = require "tests.support.check"

local bytecode = {}

local PRIMITIVES = {
  B = "byte",
  C = "char",
  D = "double",
  F = "float",
  I = "int",
  J = "long",
  S = "short",
  Z = "boolean",
}

-- "(I[Ljava/lang/String;)V" becomes "(int, String[])", as in a frame.
local function parameters(descriptor)
  local types, rest = {}, descriptor:match "^%((.*)%)"
  while rest ~= "" do
    local dimensions, class, after = rest:match "^(%[*)L([^;]*);(.*)"
    if class then
      class = class:match "[^/]*$"
    else
      dimensions, class, after = rest:match "^(%[*)(.)(.*)"
      class = PRIMITIVES[class]
    end
    table.insert(types, class .. ("[]"):rep(#dimensions))
    rest = after
  end
  return "(" .. table.concat(types, ", ") .. ")"
end

local function method_name(declaration, class)
  local name = declaration:match "(%S+)%(" or "<clinit>"
  return name == class and "<init>" or name
end

-- Each "Class.method(types)" maps to {is_native, calls: {offset, selector}, lines: {offset, line}}.
local function read_methods(javap, class_path, classes)
  local script = '"$@" | grep -aE "^[a-z]|^  [^ ]|^    descriptor: .*[(]|: invoke|^      line "'
  local argv = { "sh", "-c", script .. ' >"$0"', t.scratch() .. "/listing" }
  for _, word in ipairs { javap, "-c", "-l", "-p", "-s", "-cp", class_path } do
    table.insert(argv, word)
  end
  for class in pairs(classes) do
    table.insert(argv, class)
  end
  local result = command.run(argv, { timeout = 100 })
  t.equal(result.code, 0, result.stderr)

  local methods, class, declaration, method = {}, nil, nil, nil
  for row in assert(fs.read(argv[4])):gmatch "[^\n]+" do
    local line, start = row:match "^      line (%d+): (%d+)"
    local offset, name, descriptor = row:match '^ +(%d+): invoke.*[ .]"?([^ .:"]+)"?:(%(.*)'
    if line then
      table.insert(method.lines, { offset = tonumber(start), line = tonumber(line) })
    elseif offset then
      local selector = name .. parameters(descriptor)
      table.insert(method.calls, { offset = tonumber(offset), selector = selector })
    elseif row:find "^%l" then
      class = row:match "class ([^ <]+)" or row:match "interface ([^ <]+)"
    elseif row:find "^  %S" then
      declaration = row
    elseif row:find "^    descriptor" then
      -- A bridge and its method can differ in the result alone, which a frame does not show.
      local key = class .. "." .. method_name(declaration, class) .. parameters(row:match "%(.*")
      method = { is_native = declaration:find " native " ~= nil, calls = {}, lines = {} }
      methods[key] = methods[key] or {}
      table.insert(methods[key], method)
    end
  end
  return methods
end

local function line_at(method, offset)
  local nearest = { offset = -1 }
  for _, entry in ipairs(method.lines) do
    if entry.offset <= offset and entry.offset > nearest.offset then
      nearest = entry
    end
  end
  return nearest.line
end

local function parse_frame(frame)
  local class, selector, line = frame:match "^([^ :(]+)%.([^.(]+%b()):?(%d*)$"
  return class and { class = class, selector = selector, line = tonumber(line) }
end

-- The VM makes these calls by itself, when a bytecode first needs a class.
local CALLED_BY_VM = { ["<clinit>()"] = true, ["loadClass(String)"] = true }

-- Returns "agrees", "disagrees", or why no bytecode can tell.
local function judge(methods, caller, callee)
  local namesakes = methods[caller.class .. "." .. caller.selector]
  if
    not namesakes and (caller.class:find "%$%$Lambda" or caller.class:find "%.Generated%a+%d+$")
  then
    return "the caller's class was made at run time"
  end
  for _, method in ipairs(namesakes or {}) do
    if method.is_native then
      return "the caller is native"
    end
    for _, call in ipairs(method.calls) do
      if call.selector == callee.selector then
        if not caller.line or line_at(method, call.offset) == caller.line then
          return "agrees"
        end
      end
    end
  end
  if CALLED_BY_VM[callee.selector] or callee.class == "java.lang.J9VMInternals" then
    return "the VM loads or initialises a class"
  end
  return "disagrees"
end

-- Judges each call from Java to Java. It agrees if the caller invokes a method with the callee's
-- name and parameters, on its line if it has one. Returns the number of calls for each verdict, and
-- those that disagree as text, the most frequent first.
function bytecode.judge_calls(stacks, javap, class_path)
  local edges, classes = {}, {}
  for _, stack in ipairs(stacks) do
    for index = 2, #stack.frames do
      local edge = stack.frames[index - 1] .. ";" .. stack.frames[index]
      edges[edge] = (edges[edge] or 0) + stack.count
    end
  end
  local calls = {}
  for edge, count in pairs(edges) do
    local caller, callee = parse_frame(edge:match "^[^;]*"), parse_frame(edge:match "[^;]*$")
    if caller and callee then
      classes[caller.class] = true
      table.insert(calls, { caller = caller, callee = callee, count = count, text = edge })
    end
  end
  table.sort(calls, function(left, right)
    return left.count > right.count
  end)

  local methods, counts, wrong = read_methods(javap, class_path, classes), {}, {}
  for _, call in ipairs(calls) do
    local verdict = judge(methods, call.caller, call.callee)
    counts[verdict] = (counts[verdict] or 0) + call.count
    if verdict == "disagrees" then
      table.insert(wrong, ("\n%s %d"):format(call.text, call.count))
    end
  end
  return counts, table.concat(wrong)
end

return bytecode
