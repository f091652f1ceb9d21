-- The text of docs/troubleshooting.md.
local HEAD = [[
# Troubleshooting

<!-- `make docs` writes this page from docs/tools/codes.lua. -->

This page explains jitprof's errors and findings. Each has a stable code, such as `samples-lost`,
which you can find in the summary, the manifest or a recipe's error value. Search this page for it.

A **reason** makes a capture's verdict `degraded`. A **note** does not change the verdict. A
**refusal** means that nothing was sampled.]]

local HEADINGS = { kind = "Kind", status = "Status", cause = "Cause", remedy = "What helps" }

---@param first string
---@param columns string[]
---@param cells table<string, string|integer>
---@return string
local function line(first, columns, cells)
  local parts = { "| " .. first .. " |" }
  for _, column in ipairs(columns) do
    table.insert(parts, cells[column] and cells[column] .. " |" or "|")
  end
  return table.concat(parts, " ")
end

---@param group table
---@return string
local function table_of(group)
  local lines = { line("Code", group.columns, HEADINGS), ("|---"):rep(#group.columns + 1) .. "|" }
  for _, row in ipairs(group) do
    local codes = row.code:gsub("%S+", "`%0`"):gsub(" ", ", ")
    table.insert(lines, line(codes, group.columns, row))
  end
  return table.concat(lines, "\n")
end

local blocks = { HEAD }
for _, group in ipairs(dofile "docs/tools/codes.lua") do
  if group.title then
    table.insert(blocks, "## " .. group.title)
  end
  if group.text then
    table.insert(blocks, group.text)
  end
  table.insert(blocks, table_of(group))
end
return table.concat(blocks, "\n\n") .. "\n"
