-- The real scripts, with servers that never get ready, so that a signal is sure to come during start-up.
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

local NEVER_READY = '#!/bin/sh\nsleep 600 &\necho "$$ $!" >"$0.pids"\nwait\n'

describe("tools/with-cluster, while the cluster starts,", function()
  local programs, scratch, run, pids, network

  local function is_alive(pid)
    return (files.read(("/proc/%s/status"):format(pid)) or ""):find("\nState:%s+[^Z%s]") ~= nil
  end

  local function leftovers()
    local found = { shell.run({ "ls", "-A", scratch }):match(".+") }
    for pid in pids:gmatch("%d+") do
      found[#found + 1] = is_alive(pid) and "process " .. pid or nil
    end
    found[#found + 1] = shell.try({ "test", "-e", network }).ok and network or nil
    return found
  end

  before_each(function()
    scratch = files.temp_dir()
    programs = files.temp_dir({
      etcd = NEVER_READY,
      ["kube-apiserver"] = NEVER_READY,
      ["kube-controller-manager"] = NEVER_READY,
      kubectl = "#!/bin/sh\nexit 1\n",
    })
    shell.run({ "chmod", "-R", "+x", programs })
    local env = { NODE = 0, KEEP = false, TMPDIR = scratch, PATH = programs .. ":" .. os.getenv("PATH") }
    run = process.start({ "setsid", "tools/with-cluster", "touch", scratch .. "/ran" }, { env = env })
    pids = eventually("the servers", function()
      local both = (files.read(programs .. "/etcd.pids") or "")
        .. (files.read(programs .. "/kube-apiserver.pids") or "")
      return both:match("^%d+ %d+\n%d+ %d+\n$"), run:log()
    end)
    network = "/run/netns/" .. shell.run({ "find", scratch, "-name", ".k8s-*" }):match("k8s%-%d+$")
  end)
  after_each(function()
    run:kill()
  end)

  it("ends on a signal to itself alone, and leaves nothing", function()
    assert.equal(143, run:stop())
    assert.same({}, leftovers())
  end)

  for signal, status in pairs({ INT = 130, TERM = 143 }) do
    it("ends on " .. signal .. " to its whole group, and leaves nothing", function()
      shell.run({ "sh", "-c", 'kill -s "$0" -- "-$1"', signal, run.pid })
      assert.equal(status, run:wait())
      assert.same({}, leftovers())
    end)
  end

  it("is cleared away after it was killed outright", function()
    run:kill()
    eventually("nothing to be left", function()
      local left = leftovers()
      return #left == 0, table.concat(left, ", ")
    end)
  end)
end)
