-- The man page's lists of commands and recipes, made from what `--help-all` prints.
local command = require "jitprof.command"
local embedded = require "jitprof.native.embedded"
local jp = require "jitprof"

local man_page = {}

---@param ... string
---@return string
local function help_of(...)
  local line = { "/proc/self/exe", ... }
  table.insert(line, "--help-all")
  -- Away from the source tree, recipes/NAME.lua is the built-in recipe and never a site's.
  local result = command.run(line, { cwd = "/proc" })
  assert(result.code == 0, result.stderr)
  return result.stdout
end

---@param words string
---@return string
local function roff(words)
  local escaped = words
    :gsub("[\\'-]", { ["\\"] = "\\e", ["'"] = "\\(aq", ["-"] = "\\-" })
    :gsub("`(.-)`", "\\fB%1\\fP")
    :gsub("[\xC2-\xF4][\x80-\xBF]+", function(character)
      return ("\\[u%04X]"):format(utf8.codepoint(character))
    end)
  return "\\&" .. escaped
end

---In `flags.help`, a flag's words start at this column, or there on the next line.
local HELP_COLUMN = 30

---@param paragraph string
---@return string
local function format_paragraph(paragraph)
  local lines = {}
  for line in paragraph:gmatch "[^\n]+" do
    local flag, words = line:match "^  (%-.*)", line:sub(HELP_COLUMN)
    if not flag then
      table.insert(lines, roff(line:match "^ *(.*)"))
    elseif words == "" or line:sub(HELP_COLUMN - 1, HELP_COLUMN - 1) ~= " " then
      table.insert(lines, ".TP\n.B " .. roff(flag))
    else
      flag = line:sub(1, HELP_COLUMN - 1):match "^ *(.-) *$"
      table.insert(lines, ".TP\n.B " .. roff(flag) .. "\n" .. roff(words))
    end
  end
  return ".PP\n" .. table.concat(lines, "\n") .. "\n"
end

---@param heading string
---@param help string
---@param listed table<string, string> where each group of options has been listed
---@return string
local function section(heading, help, listed)
  local parts = { ('.SS "%s"\n'):format(roff(heading)) }
  for paragraph in (help:gsub("^Usage: [^\n]*\n", "") .. "\n"):gmatch "(.-)\n\n" do
    local title = paragraph:match "^([^\n]+):\n  %-"
    if title and title ~= "Options" and listed[paragraph] then
      paragraph = ("%s: see `%s`."):format(title, listed[paragraph])
    else
      listed[paragraph] = heading:match "^[%l%d ]*%w":gsub(" %u$", "")
    end
    table.insert(parts, format_paragraph(paragraph))
  end
  return table.concat(parts)
end

---Replaces @VERSION@, @DATE@, @COMMANDS@ and @RECIPES@.
---@param template string
---@param time integer seconds since 1970
---@return string
function man_page.fill(template, time)
  local commands, recipes, listed = {}, {}, {}
  for name in help_of():match "\nUsage:(.-)\n\n":gmatch "\n  jitprof (%l%S*)" do
    local help = help_of(name)
    table.insert(commands, section(help:match "^Usage: ([^\n]*)", help, listed))
  end
  for _, path in ipairs(embedded.list "recipes/") do
    local heading = "jitprof run " .. path:match "([^/]+)%.lua$"
    table.insert(recipes, section(heading, help_of("run", path), listed))
  end
  return (
    template:gsub("@(%u+)@\n?", {
      VERSION = jp.version,
      DATE = os.date("!%Y-%m-%d", time),
      COMMANDS = table.concat(commands),
      RECIPES = table.concat(recipes),
    })
  )
end

return man_page
