-- Stops a capture before it fills the disk, and keeps room for sealing it if something else does.
local disk = require "jitprof.base.disk"
local embedded = require "jitprof.native.embedded"
local folder = require "jitprof.capture.folder"
local fs = require "jitprof.fs"
local units = require "jitprof.units"

local budget = {}

local USUAL_RESERVE = 8 << 20
-- The rest of --max-size is for what sealing adds.
local SAMPLING_SHARE = 0.9
local PAGE_SOURCES = "lua/jitprof/report/web/"

local page_size -- at least that of report.html, before any data

---The bytes that sampling may write under --max-size.
---@param max_size integer
---@return integer
local function size_for_samples(max_size)
  if max_size == 0 then
    return math.maxinteger
  end
  if not page_size then
    page_size = 0
    for _, path in ipairs(embedded.list(PAGE_SOURCES)) do
      page_size = page_size + #embedded.read(path)
    end
  end
  return math.floor(max_size * SAMPLING_SHARE) - page_size
end

---@class jitprof.Budget
---@field most_bytes integer of samples; the capture thread enforces it, even if Lua is held up
---@field private is_bound_by_disk boolean whether the disk set that limit, and not --max-size
---@field private folder jitprof.Folder
---@field private max_size integer
---@field private floor integer
---@field private last_size integer?
local Budget = {}
Budget.__index = Budget

---@param capture_folder jitprof.Folder
---@param plan jitprof.Plan
---@return jitprof.Budget
function budget.new(capture_folder, plan)
  local floor, free = disk.floor(capture_folder.path)
  if plan.series then
    floor = plan.series.shared.disk_floor or floor
    plan.series.shared.disk_floor = floor
  end
  local reserve <close> = assert(fs.open(capture_folder:file(folder.RESERVE), "a"))
  local room = plan.min_free and free or free - floor
  reserve:allocate(math.max(math.min(USUAL_RESERVE, room // 4), 1))
  floor = plan.min_free or floor
  local on_disk = fs.free_space(capture_folder.path) - floor
  local in_bundle = size_for_samples(plan.max_size)
  return setmetatable({
    folder = capture_folder,
    max_size = plan.max_size,
    floor = floor,
    most_bytes = math.max(math.min(on_disk, in_bundle), 1),
    is_bound_by_disk = on_disk < in_bundle,
  }, Budget)
end

---Whether sampling must end. If so, the reason is recorded.
---@param status jitprof.native.RecorderStatus
---@return boolean
function Budget:is_spent(status)
  local unwritten = status.unwritten
  local free, finding = fs.free_space(self.folder.path), nil
  local size = self.folder:size() + unwritten
  -- Assume that the folder grows as much again before the next check.
  local growth = math.max(size - (self.last_size or size), 0)
  self.last_size = size
  local has_filled_disk = status.disk_is_full or status.is_full and self.is_bound_by_disk
  if has_filled_disk or free - unwritten - growth < self.floor then
    self.folder:release_reserve()
    local message = "sampling ended early, as the disk had less than %s free"
    finding = {
      code = "disk-full",
      message = message:format(units.format_size(self.floor)),
      remedy = "give -o a place with more room, or lower --min-free",
    }
  elseif status.is_full or size + growth > size_for_samples(self.max_size) then
    local message = "sampling ended early, as the bundle neared %s"
    finding = {
      code = "size-limit",
      message = message:format(units.format_size(self.max_size)),
      remedy = "raise --max-size, lower -F, or give --rotate",
    }
  end
  if finding then
    self.folder:add_finding("reasons", finding)
  end
  return finding ~= nil
end

---@return number bytes how much may still be added to the folder
---@return string flag the one that sets this limit
function Budget:room()
  local on_disk = fs.free_space(self.folder.path) - self.floor
  local in_bundle = math.huge
  if self.max_size > 0 then
    in_bundle = self.max_size * SAMPLING_SHARE - self.folder:size()
  end
  return math.min(on_disk, in_bundle), on_disk < in_bundle and "--min-free" or "--max-size"
end

return budget
