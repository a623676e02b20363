local shell = require("spec.support.shell")

describe("the fuzzing harness", function()
  for name in shell.run({ "ls", "fuzz" }):gmatch("(%w+)%.c%f[^%w]") do
    it(name .. " holds for its seeds", function()
      local harness = arg[-1]:gsub("spec%-host$", "fuzz-" .. name)
      assert.matches("^ok ", shell.run({ "sh", "-c", 'exec "$0" "$1"/*', harness, "fuzz/seeds/" .. name }))
    end)
  end
end)
