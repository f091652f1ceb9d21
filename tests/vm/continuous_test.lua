-- `run continuous --all`, as the systemd unit in docs/deploy runs it.
local guest = require "tests.vm.guest"
local jitprof = require "tests.support.jitprof"
local json = require "jitprof.json"
local t = require "tests.support.check"
local task = require "jitprof.task"
local workloads = require "tests.support.workloads"

local UNIT, STORE = "jitprof-continuous", "/var/lib/jitprof"
local OPTIONS = "/etc/default/" .. UNIT
local PACKAGES = {
  "systemd",
  "procps",
  "base-files",
  "python3-minimal",
  "runc",
  "jq",
  "bash",
  "util-linux",
  "coreutils",
}

t.test("the unit records the whole machine, outlives a kill, and stops cleanly", function()
  local vm = guest.boot {
    packages = PACKAGES,
    boot = "systemd.unit=guest.service",
    cpus = 1,
    qemu = { "-icount", "shift=2,sleep=off" },
    files = {
      ["/usr/bin/jitprof"] = jitprof.path,
      ["/etc/systemd/system/" .. UNIT .. ".service"] = "docs/deploy/" .. UNIT .. ".service",
      ["/opt/pod.sh"] = "tests/support/pod.sh",
      ["/opt/burn"] = workloads.burn,
    },
  }
  local function await(condition)
    local held = task.poll(100, 0.5, function()
      return vm:run(condition).code == 0
    end)
    t.truthy(held, condition .. "\n" .. vm:run("journalctl -u " .. UNIT).stdout)
  end
  local function state()
    return vm:output(
      ("systemctl show %s -P ActiveState,Result,NRestarts | sort | xargs"):format(UNIT)
    )
  end
  local function segments()
    return tonumber(vm:output(("find %s/ -name '*.zip' | wc -l"):format(STORE)))
  end
  local function await_segments(count)
    await(("[ $(find %s/ -name '*.zip' | wc -l) -ge %d ]"):format(STORE, count))
  end
  local function await_function(name, flags)
    await(("jitprof report %s --from -1h %s | grep -q '%s'"):format(STORE, flags or "", name))
  end

  -- Emulated interrupts are slow, and the kernel would answer by lowering its sample rate.
  vm:output "sysctl kernel.perf_cpu_time_max_percent=0"
  t.equal(vm:output "sysctl -n kernel.perf_event_paranoid", "3", "Debian's default")
  vm:output(("mkdir -p /etc/default; echo 'OPTIONS=\"--segment 3\"' >%s"):format(OPTIONS))
  vm:output("systemctl enable --now " .. UNIT)
  await_segments(1)
  local pid = vm:output(("systemctl show %s -P MainPID"):format(UNIT))
  t.truthy(vm:output(("stat -c %%u /proc/%s/status"):format(pid)) ~= "0", "it is not root")

  -- Both start after jitprof, and one is in a folder that only root may enter.
  vm:output "mkdir -m 700 /opt/private; cp /opt/burn /opt/private"
  local burn = vm:start "/opt/private/burn --seconds 1200"
  vm:start [[python3 -c 'print("ready", flush=True)
def spin_in_python():
  while True: pass
spin_in_python()']]
  await_function("heavy", "--pid " .. burn)
  await_function "spin_in_python"
  await_segments(segments() + 1)
  local newest = vm:output(("find %s/ -name '*.zip' | sort | tail -n 1"):format(STORE))
  local manifest = json.decode(vm:output(("unzip -p %s manifest.json"):format(newest)))
  t.equal({ manifest.selection.kind, manifest.sampling.copier }, { "all", "bpf" })
  t.at_least(manifest.coverage.rooted, 0.9, "rooted")

  -- A pod that is at its limit is named, and gets a detailed capture.
  vm:output [[mkdir /tmp/pod
    POD_CPU_QUOTA=10000 /opt/pod.sh start /tmp/pod api shop /opt/burn --seconds 1200]]
  await_function("heavy", "--pod shop/api")
  await(("jitprof report $(find %s/ -name '*-detail.zip') | grep -q heavy"):format(STORE))
  t.equal(state(), "0 active success")

  vm:output("systemctl kill --kill-whom=main --signal=KILL " .. UNIT)
  await_segments(segments() + 3)
  t.equal(state(), "1 active success")

  vm:output("systemctl stop " .. UNIT)
  t.contains(state(), "inactive success")
  t.equal(vm:output(("find %s/ -name unsealed"):format(STORE)), "")
  vm:output(("for each in $(find %s/ -name '*.zip'); do jitprof verify $each; done"):format(STORE))

  vm:output(("echo 'OPTIONS=--no-such-option' >%s; systemctl start %s"):format(OPTIONS, UNIT))
  await("systemctl is-failed " .. UNIT)
  t.equal(state(), "0 exit-code failed")
end)
