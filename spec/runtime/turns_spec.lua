local Git = require("spec.support.standins.git")
local Http = require("spec.support.standins.http")
local files = require("spec.support.files")
local host = require("host")
local support = require("spec.runtime.support")

local rt, ok, await = support.rt, support.ok, support.await

describe("tasks", function()
  local echo, gate

  local function wait()
    ok(rt.http.request({ url = echo.url }))
  end
  local function pass_gate(patience)
    ok(rt.http.request({ url = gate.url, patience = patience }))
  end
  local function await_stalls(count)
    await("the stalls", function()
      return #gate:stalls() == count
    end)
  end
  local function await_list(expected, list)
    await("the tasks", function()
      assert.same(expected, list)
      return true
    end)
  end
  local function spin(seconds)
    local ends_at = os.clock() + seconds
    repeat
    until os.clock() > ends_at
  end
  local function range(count)
    local list = {}
    for index = 1, count do
      list[index] = index
    end
    return list
  end

  lazy_setup(function()
    echo, gate = Http.start({ tls = false }), Http.start({ tls = false })
  end)
  lazy_teardown(function()
    echo:stop()
    gate:stop()
  end)
  before_each(function()
    gate:clear_requests()
    gate:fault({ stall = "reply" })
  end)
  after_each(function()
    host.reset()
    gate:clear_faults()
    await_stalls(0)
  end)

  describe("in rt.parallel", function()
    it("wait side by side, sixteen at most, and start in order", function()
      local started, results = {}, {}
      host.start(function()
        rt.parallel(range(40), function(item, index)
          table.insert(started, item)
          pass_gate()
          results[index] = item
        end)
        table.insert(results, 41)
      end)
      await_stalls(16)
      assert.same(range(16), started)
      gate:clear_faults()
      await_list(range(41), results)
      assert.same(range(40), started)
    end)

    it("share the sixteen within a namespace, where each call keeps one", function()
      for _, key in ipairs({ "a/first", "a/second", "a/third" }) do
        host.start(function()
          rt.parallel(range(20), function()
            pass_gate()
          end)
        end, key)
      end
      await_stalls(18)
      host.run(wait)
      assert.equal(18, #gate:stalls())
    end)

    it("raise the earliest item's own error once all have ended, and start no more", function()
      local first, started, ended = {}, 0, 0
      local returned, raised = host.run(function()
        return pcall(rt.parallel, range(40), function(item)
          started = started + 1
          if item == 3 then
            error("later")
          end
          wait()
          ended = ended + 1
          assert(item == 1 or error(first))
        end)
      end)
      assert.same({ false, true, 3, 2 }, { returned, raised == first, started, ended })
    end)

    it("stop after a call that returns false, nest, and take an empty list", function()
      local seen = {}
      host.run(function()
        rt.parallel({}, error)
        rt.parallel({ "a", "b", "c" }, function(outer)
          rt.parallel({ 1, 2 }, function(inner)
            seen[outer .. inner] = true
            return false
          end)
        end)
      end)
      assert.same({ a1 = true, b1 = true, c1 = true }, seen)
    end)

    it("end with their parent", function()
      local ended = false
      host.start(function()
        rt.parallel(range(3), function()
          pass_gate()
          ended = true
        end)
      end)
      await_stalls(3)
      host.reset()
      gate:clear_faults()
      host.run(wait)
      assert.is_false(ended)
    end)

    it("have the limit on processor time", function()
      support.raises("used more than 1 s of processor time", host.run, function()
        rt.parallel({ math.huge }, spin)
      end)
    end)
  end)

  it("may compute for more than a second if they yield, but not for ever", function()
    support.raises("used more than 10 s of processor time", host.run, function()
      while true do
        rt.yield()
      end
    end)
  end)

  it("cannot yield in a callback, and go on", function()
    local list = { 2, 1 }
    host.run(function()
      table.sort(list, function(a, b)
        spin(0.003)
        rt.yield()
        return a < b
      end)
    end)
    assert.same({ 1, 2 }, list)
  end)

  it("of a namespace with many do not all come before another's one", function()
    local order = {}
    for index = 1, 20 do
      host.start(function()
        table.insert(order, "many")
      end, "many/" .. index)
    end
    host.start(function()
      table.insert(order, "one")
    end, "one/a")
    await("all", function()
      return #order == 21
    end)
    assert.equal("one", order[2])
  end)

  describe("while memory is tight", function()
    local order

    local function hold(key, mebibytes, meanwhile)
      host.start(function()
        local ballast = ("x"):rep(1024):rep(mebibytes * 1024)
        wait()
        table.insert(order, key)
        meanwhile()
        table.insert(order, #ballast > 0 and "end of " .. key)
      end, key)
    end
    local function keep_waiting()
      pass_gate(math.huge)
    end

    before_each(function()
      order = {}
      collectgarbage()
    end)

    it("go on one at a time if they are large, and at once if they are not", function()
      hold("a/large", 30, keep_waiting)
      await_stalls(1)
      hold("b/large", 10, wait)
      hold("c/small", 1, wait)
      await_list({ "a/large", "c/small", "end of c/small" }, order)
      host.run(wait)
      gate:clear_faults()
      await_list({ "a/large", "c/small", "end of c/small", "end of a/large", "b/large", "end of b/large" }, order)
    end)

    it("let another namespace pass one that stalls, but not its own", function()
      hold("a/stalled", 30, pass_gate)
      await_stalls(1)
      hold("a/next", 10, wait)
      hold("b/large", 10, wait)
      await_list({ "a/stalled", "b/large", "end of b/large" }, order)
    end)

    it("let another namespace pass one whose branch stalls, though its other branch has gone on", function()
      local slow = Http.start({ tls = false })
      finally(function()
        slow:stop()
      end)
      slow:fault({ stall = "reply" })
      hold("a/stalled", 30, function()
        rt.parallel({ gate, slow }, function(server)
          ok(rt.http.request({ url = server.url }))
          table.insert(order, "sibling")
        end)
      end)
      await_stalls(1)
      hold("b/first", 10, wait)
      await_list({ "a/stalled", "b/first", "end of b/first" }, order)
      slow:clear_faults()
      await("the sibling", function()
        return order[4]
      end)
      hold("b/second", 10, wait)
      await("the second", function()
        return order[6] == "end of b/second"
      end)
    end)

    it("read large files one at a time, so that none lies waiting outside the heap", function()
      local git = Git.start()
      finally(function()
        host.reset()
        git:stop()
      end)
      local url = git:repository("org/large", { a = ("0123456789abcde\n"):rep(940000) }).url
      local remote = { url = url, ca = files.read(git.ca_file) }
      local commit = ok(support.waiting(rt.git).resolve(remote, "main")).commit
      local function resident_mebibytes()
        return files.read("/proc/self/status"):match("VmRSS:%s*(%d+)") / 1024
      end
      local before, peak = resident_mebibytes(), 0
      for index = 1, 40 do
        host.start(function()
          local text = ok(rt.git.read(remote, commit, "a"))
          wait()
          peak = math.max(peak, resident_mebibytes())
          table.insert(order, #text)
          pass_gate()
        end, "a/" .. index)
      end
      await_stalls(1)
      host.run(function() -- reads of one repository are made in turn, so this one comes after any other
        ok(rt.git.read(remote, commit, "a"))
      end)
      assert.same({ 15040000 }, order)
      assert.is_true(math.max(peak, resident_mebibytes()) - before < 400) -- all of them would take 574
    end)

    it("leave a reserve to a namespace that has not filled the heap", function()
      local refused, size
      host.start(function()
        local all = {}
        local function grow()
          all[#all + 1] = ("x"):rep(1024):rep(1024)
        end
        while rt.guard(grow) do
          wait()
        end
        refused = #all
        pass_gate()
        return all
      end, "a/greedy")
      await_stalls(1)
      host.start(function()
        size = #("x"):rep(4000000)
      end, "b/modest")
      await("the modest one", function()
        return size
      end)
      assert.is_true(refused > 64 and refused < 128)
    end)
  end)
end)
