---@meta jitprof.native.profile

local profile = {}

---@class jitprof.Amount
---@field count integer samples
---@field weight integer the sum of their periods

---@class jitprof.native.Totals
---@field all jitprof.Amount
---@field named jitprof.Amount
---@field rooted jitprof.Amount
---@field kernel jitprof.Amount
---@field weight_squares number the sum of each sample's
---@field unread_weight integer of waits with no stack, which a lock profile has left out
---@field lost integer
---@field throttles integer
---@field first_time integer
---@field last_time integer
---@field bracket_weight integer
---@field has_times boolean

---@class jitprof.native.Function
---@field name string
---@field module string?
---@field kind string
---@field activity string
---@field includes string?
---@field self jitprof.Amount
---@field total jitprof.Amount

---@class jitprof.native.Thread
---@field name string
---@field pid integer
---@field tid integer
---@field total jitprof.Amount
---@field named jitprof.Amount
---@field rooted jitprof.Amount

---@alias jitprof.native.Gap {cause: string, amount: jitprof.Amount}

---@class jitprof.native.LoadOptions
---@field kind string? of the profile
---@field bracket_from integer?
---@field bracket_to integer?
---@field lines boolean?
---@field times boolean? keep each sample
---@field timeline_start integer? count the samples in buckets of time from then, for `pack`
---@field stubs boolean? .NET's unnamed code is stubs
---@field survey jitprof.native.Survey? of a file that another tool wrote
---@field event integer? its place in the survey's events
---@field symfs string?

---@class jitprof.native.Profile
local Profile = {}

---@return jitprof.native.Totals
function Profile:totals() end

---@param limit integer?
---@return jitprof.native.Function[]
function Profile:functions(limit) end

---@return jitprof.native.Thread[]
function Profile:threads() end

---@param interpreters table<string, any> by the names of their main functions
---@return table<"unnamed"|"uncharged"|"unrooted"|"uninterpreted", jitprof.native.Gap[]>
function Profile:gaps(interpreters) end

---@param output jitprof.File
---@param unit integer? write weights in this unit, not counts
function Profile:write_folded(output, unit) end

---@param start integer of the first bucket of time
---@return string packed for the HTML report
function Profile:pack(start) end

---@class jitprof.native.Series
---@field labels string[] each name, and then its value
---@field pids integer[]

---@class jitprof.native.Description
---@field type string of a sample's weight
---@field unit string
---@field period_type string?
---@field period_unit string?
---@field period integer?
---@field start integer? nanoseconds from 1970
---@field duration integer?
---@field program string?
---@field comment string?
---@field series jitprof.native.Series[]?

---@param output jitprof.File
---@param description jitprof.native.Description
function Profile:write_pprof(output, description) end

---@param format string "pyroscope" or "otlp"
---@param description jitprof.native.Description
---@return string bodies each after its size, in four bytes
function Profile:requests(format, description) end

---@class jitprof.native.Selection
---@field threads string[]?
---@field tids string[]?
---@field pids string[]?
---@field focus string[]?
---@field ignore string[]?
---@field waits string[]?
---@field by_time boolean?
---@field from integer?
---@field to integer?
---@field time_shift integer?
---@field id_shift integer? added to the ids of processes and threads

---@param other jitprof.native.Profile
---@param selection jitprof.native.Selection
function Profile:add(other, selection) end

---@param by string
---@return table[]
function Profile:group(by) end

---@param patterns string[]
---@param wants_callers boolean
---@return table[]
function Profile:neighbours(patterns, wants_callers) end

---@class jitprof.native.Path
---@field id integer
---@field parent integer? the start has none, and no name
---@field name string?
---@field module string?
---@field total jitprof.Amount
---@field own_weight integer

---@param start string[] patterns; none for the whole tree
---@param wants_callers boolean
---@param least number a share of the start's weight
---@return jitprof.native.Path[] paths each after its parent
function Profile:tree(start, wants_callers, least) end

---@param decide fun(functions: table<integer, jitprof.Code>) sets `is_application` in each
function Profile:assign_owners(decide) end

---@param focus string[]
---@return jitprof.Blame[]
function Profile:blame(focus) end

---@class jitprof.native.ComparedFunction
---@field name string
---@field self integer[]
---@field total integer[]
---@field self_squares number the sum of the squares of its samples' weights, on both sides
---@field total_squares number

---@class jitprof.native.ComparedStack
---@field id integer
---@field caller integer
---@field name string
---@field weights integer[]
---@field squares number

---Each list of weights has this profile's and then the other's.
---@param other jitprof.native.Profile
---@param new_names table<string, string> functions with one name count as one
---@param least integer a stack needs this weight here, or else `other_least` there
---@param other_least integer
---@return jitprof.native.ComparedFunction[]
---@return jitprof.native.ComparedStack[] stacks each after its caller; 0 is the empty one
function Profile:compare(other, new_names, least, other_least) end

---@param number integer
---@param frames table the same one for each call
---@return table?
function Profile:sample(number, frames) end

function Profile:close() end

---@class jitprof.native.JournalFollower
local JournalFollower = {}

---@param journal jitprof.File
---@param symbols jitprof.native.SymbolTable
---@param options jitprof.native.LoadOptions|{offset: integer?, size: integer?, since: integer?}
---@return jitprof.native.Profile
---@return integer offset where to go on
function JournalFollower:read(journal, symbols, options) end

function JournalFollower:close() end

---@return jitprof.native.JournalFollower
function profile.new_follower() end

---@param pattern string
---@param name string of a function
---@return boolean
function profile.matches(pattern, name) end

---@param keeps_times boolean
---@return jitprof.native.Profile
function profile.new(keeps_times) end

---@param journal jitprof.File
---@param symbols jitprof.native.SymbolTable
---@param options jitprof.native.LoadOptions
---@return jitprof.native.Profile
function profile.load(journal, symbols, options) end

---@param to jitprof.File
---@param from jitprof.File
---@param cutoff integer samples before it are left out
function profile.append_journal(to, from, cutoff) end

---Copies a journal, less the mappings and threads that no sample needs.
---@param to jitprof.File
---@param from jitprof.File
function profile.thin_journal(to, from) end

---@param journal jitprof.File
function profile.trim_journal(journal) end

return profile
