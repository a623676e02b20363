local files = require("spec.support.files")
local shell = require("spec.support.shell")

local world = require("deployer.mock").new()
local git_config, git_url = world.require("lib.git_config"), world.require("lib.git_url")

describe("git_config.parse", function()
  local function as_listed(content)
    local entries, lines = git_config.parse(content, "the file"), {}
    for index, entry in ipairs(entries or {}) do
      local name = entry.name ~= "" and entry.name .. "." or ""
      lines[index] = ("%s.%s%s\n%s\0"):format(entry.section, name, entry.key, entry.value)
    end
    return entries and table.concat(lines)
  end

  for _, content in ipairs({
    "",
    '[submodule "a"]\n\tpath = a\n\turl = ../a.git',
    '\239\187\191[submodule "a"]\r\n\tpath = a\r\n\turl = "../a.git"\r\n',
    '# about\n; more\n[SubModule   "A b"] PATH=x y  # why\nUrl = "one;#two " ; why\n',
    '[submodule "a\\"b\\\\c\\d"]\npath = "" a\\\n  b\\t\\"c\\\\\nurl =\n',
    '[submodule "a"]\r\npath = one\\\r\ntwo\r\npath = again\r\n[lfs]\r\nurl = é\r\n',
    "[submodule.Old]\npath = a\n",
    '[submodule "a"]\npath = "open\n',
    '[submodule "a"]\npath = a\\b\\c\n',
    '[submodule "a]\npath = a\n',
    '[submodule "a"\npath = a\n',
    '[submodule "a"]\npath a\n',
    '[submodule "a"]\n<<<<<<< HEAD\npath = a\n',
    "\255\254[\0l\0f\0s\0]\0",
  }) do
    it("agrees with Git on " .. ("%q"):format(content):gsub("[%c\128-\255]", "?"), function()
      local git = shell.try({ "git", "config", "--null", "--list", "--file", files.temp_file(content) })
      assert.equal(git.ok and git.stdout or nil, as_listed(content))
    end)
  end
end)

describe("git_url.resolve", function()
  for written, url in pairs({
    ["../lib.git"] = "http://git.test:81/org/lib.git",
    ["./../../team/lib/"] = "http://git.test:81/team/lib",
    ["./lib"] = "http://git.test:81/org/app.git/lib",
    ["../../../../other.test/lib"] = "http://git.test:81/other.test/lib",
    ["git@GIT.test:org/lib.git"] = "http://git.test:81/org/lib.git",
    ["other.test:/org/lib.git"] = "https://other.test/org/lib.git",
    ["ssh://git@other.test:2222/org/lib.git"] = "https://other.test/org/lib.git",
    ["https://org@other.test/org/My Project/_git/lib"] = "https://other.test/org/My%20Project/_git/lib",
    ["https://git.test@other.test/lib"] = "https://other.test/lib",
    ["../x/../../team/lib"] = false,
    ["../%2e%2e/team/lib"] = false,
    ["https://git.test/org/lib?x=1"] = false,
    ["git://git.test/org/lib"] = false,
    ["file:///srv/lib"] = false,
    ["/srv/lib"] = false,
    ["ext::helper"] = false,
    ["lib"] = false,
    [""] = false,
  }) do
    it(("reads %q as %s"):format(written, url or "no URL"), function()
      assert.equal(url or nil, git_url.resolve(written, "http://git.test:81/org/app.git/"))
    end)
  end
end)
