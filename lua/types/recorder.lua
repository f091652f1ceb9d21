---@meta jitprof.native.recorder

local recorder = {}

---Of one part, and of the recorder as a whole.
---@class jitprof.native.RecorderStatus
---@field start integer
---@field finish integer? set once all of the part is in its files
---@field written_to integer all samples up to this time are in its files
---@field samples integer
---@field lost integer
---@field unwritten integer bytes of the journal
---@field is_full boolean samples were left out for the request's `most_bytes`
---@field segment_count integer
---@field ring_memory integer
---@field rings_hit_lock_limit boolean
---@field target_has_execed boolean
---@field is_deserted boolean all of its processes have ended
---@field disk_is_full boolean
---@field counted_share number? of a finished part's time, in which the event had a counter
---@field switches integer off the CPU: the times that a thread left it, for a stay that counts
---@field copied_switches integer those of them at which its stack was copied
---@field unwinders integer the most threads that have walked stacks together
---@field has_copier boolean BPF copies the stacks
---@field copier_problem string? why it does not
---@field per_thread boolean
---@field samples_kernel boolean
---@field problems table<string, {pid: integer, message: string}> by the runtime that was not read
---@field failure jitprof.Error?
---@field allocations jitprof.native.Allocations

---As core/capture/allocations.h has them.
---@class jitprof.native.Allocations
---@field counted integer
---@field sampled integer
---@field hits integer
---@field pauses integer
---@field highest_rate integer
---@field equal_samples number how many samples of one weight would be as exact as these
---@field processes integer
---@field problem jitprof.Error?
---@field problem_pid integer with a problem

---@alias jitprof.native.SegmentFiles table<string, jitprof.File> as core/capture/segment.h has them

---@class jitprof.native.PartRequest
---@field not_before integer?
---@field duration integer?
---@field most_bytes integer?
---@field has_successor boolean?

---@class jitprof.native.Recorder
local Recorder = {}

---@param part integer the first is 1
---@return jitprof.native.RecorderStatus
function Recorder:status(part) end

---The set of runtimes of each process, by its pid.
---@return table<integer, table<string, true>>
function Recorder:processes() end

---An eventfd that counts the changes in what `processes` returns.
---@param part integer
---@return jitprof.File
function Recorder:open_news(part) end

---@param files jitprof.native.SegmentFiles
---@param request jitprof.native.PartRequest
---@return integer part
function Recorder:add_part(files, request) end

---Samples one more cgroup within a moment, and until that is removed.
---@param directory jitprof.File
---@param usage_file string counts its CPU time
function Recorder:add_cgroup(directory, usage_file) end

---@param files jitprof.native.SegmentFiles
function Recorder:cut(files) end

function Recorder:stop() end

---An ELF file, with its status when it was first mapped.
---@class jitprof.native.Binary: jitprof.FileStatus
---@field path string as the target mapped it
---@field id integer

---The files that were on a sample's stack.
---@param part integer one that has ended
---@return jitprof.native.Binary[]
function Recorder:binaries(part) end

---@param part integer
---@param id integer
---@return jitprof.File
function Recorder:open_binary(part, id) end

function Recorder:close() end

---@param settings table as core/bind/recorder.c reads them
---@param files jitprof.native.SegmentFiles
---@param request jitprof.native.PartRequest
---@return jitprof.native.Recorder?
---@return jitprof.Error
function recorder.start(settings, files, request) end

---@param settings table the event and scope, as for `start`; `pids` is one thread
---@return {per_thread: boolean, samples_kernel: boolean, copier_problem: string?}?
---@return jitprof.Error
function recorder.probe(settings) end

---Whether this kernel and this user can have probes. It touches no process.
---@return true?
---@return jitprof.Error
function recorder.check_probes() end

return recorder
