-- A view that is drawn again and again: in place on a terminal, and one after another elsewhere.
local console = require "jitprof.base.console"
local handle = require "jitprof.base.handle"
local native_text = require "jitprof.native.text"
local system = require "jitprof.system"
local text = require "jitprof.text"
local units = require "jitprof.units"
local views = require "jitprof.report.views"

local screen = {}

local STDOUT = 1
local USUAL_COLUMNS, USUAL_ROWS = 80, 24
local ENTER, LEAVE = "\27[?1049h", "\27[?1049l"
-- Lines do not wrap while they are drawn, as a character may be two columns wide.
local FRAME = "\27[?7l\27[H\27[K%s\27[J\27[?7h"
local COLUMNS = "%7s %7s  %s"

---@class jitprof.Screen
---@field package hush table? present while the terminal is taken over
---@field package closed boolean?
local Screen = {}
Screen.__index = Screen

---Takes over the terminal at stdout, if there is one, until the result is closed.
---@return jitprof.Screen
function screen.open()
  local self = setmetatable({}, Screen)
  if system.is_terminal(STDOUT) and os.getenv "TERM" ~= "dumb" then
    self.hush = console.hide_progress()
    console.print(ENTER)
  end
  return self
end

---How many lines fit now; 24 where there is no terminal.
---@return integer
function Screen:height()
  handle.refuse_closed(self.closed, "Screen")
  return self.hush and system.terminal_height(STDOUT) or USUAL_ROWS
end

---Shows these lines, made printable. On a terminal they replace the last ones, and are cut to fit.
---@param lines string[]
function Screen:draw(lines)
  handle.refuse_closed(self.closed, "Screen")
  local shown, width = {}, self.hush and (system.terminal_width(STDOUT) or USUAL_COLUMNS)
  for index = 1, width and math.min(#lines, self:height()) or #lines do
    local line = text.printable(lines[index])
    shown[index] = select(2, native_text.fit(line, width and width - 1))
  end
  if width then
    console.print(FRAME:format(table.concat(shown, "\r\n\27[K")))
  else
    console.print(table.concat(shown, "\n") .. "\n\n")
  end
end

---Gives the terminal back as it was.
function Screen:close()
  local hush <close> = self.hush
  self.hush, self.closed = nil, true
  if hush then
    console.print(LEAVE)
  end
end
Screen.__close = Screen.close

---The lines of a table of the hottest functions, below a title and the findings, `height` in all.
---@param title string
---@param profile jitprof.Profile
---@param findings {reasons: table[], notes: table[]}
---@param height integer
---@return string[]
function screen.hottest(title, profile, findings, height)
  local lines =
    { title, ("%d samples in the last %.1f s"):format(profile.samples, profile.seconds) }
  if profile.samples > 0 and profile.named_share < 0.95 then
    table.insert(lines, units.percent(1 - profile.named_share) .. " of them have no name")
  end
  for _, list in ipairs { findings.reasons, findings.notes } do
    for _, finding in ipairs(list) do
      table.insert(lines, "  " .. finding.message)
      if type(finding.remedy) == "string" then
        table.insert(lines, "    " .. finding.remedy)
      end
    end
  end
  table.insert(lines, "")
  table.insert(lines, COLUMNS:format("self", "total", "function"))
  for _, row in ipairs(profile:top(math.max(height - #lines, 1))) do
    local name = views.label(row)
    table.insert(lines, COLUMNS:format(units.percent(row.self), units.percent(row.total), name))
  end
  return lines
end

return screen
