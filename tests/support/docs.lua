-- Reads the README and the manual.
local fs = require "jitprof.fs"

local docs = {}

-- A list of {path, text, prose (without code blocks), code (the lines of those blocks)}.
function docs.pages()
  local paths, pages = { "README.md" }, {}
  for _, name in ipairs(assert(fs.list "docs")) do
    if name:find "%.md$" then
      paths[#paths + 1] = "docs/" .. name
    end
  end
  table.sort(paths)
  for index, path in ipairs(paths) do
    pages[index] = docs.page(path)
  end
  return pages
end

function docs.page(path)
  local text, prose, code, fenced = assert(fs.read(path)), {}, {}, false
  for line in text:gmatch "([^\n]*)\n" do
    if line:find "^%s*```" then
      fenced = not fenced
    else
      table.insert((fenced or line:find "^    ") and code or prose, line)
    end
  end
  return { path = path, text = text, prose = table.concat(prose, "\n"), code = code }
end

-- Each command in a page's shell blocks, on one line and without its comment.
function docs.shell_commands(page)
  local commands = {}
  for block in page.text:gmatch "```sh\n(.-)```" do
    for line in block:gsub("\\\n", ""):gmatch "[^\n]+" do
      local words = line:gsub("%s+", " "):gsub(" #.*", ""):match "^ ?([^ #].*)$"
      commands[#commands + 1] = words
    end
  end
  return commands
end

-- The first block of Lua on a page.
function docs.lua_example(path)
  return (assert(assert(fs.read(path)):match "```lua\n(.-)```"))
end

-- What is between backticks in `prose`, each on one line.
function docs.spans(prose)
  local spans = {}
  for span in prose:gmatch "`([^`]+)`" do
    table.insert(spans, (span:gsub("%s+", " "):gsub("\\|", "|")))
  end
  return spans
end

-- The sorted keys of `set` that `other` lacks.
function docs.missing(set, other)
  local keys = {}
  for key in pairs(set) do
    if not other[key] then
      keys[#keys + 1] = key
    end
  end
  table.sort(keys)
  return keys
end

return docs
