local files = require("spec.support.files")
local shell = require("spec.support.shell")

local function prose_of(path)
  return (files.read(path):gsub("```.-```", ""))
end

-- GitHub drops a heading's punctuation, and numbers a heading that is repeated.
local function anchors_in(path)
  local anchors = {}
  for heading in ("\n" .. prose_of(path)):gmatch("\n#+ ([^\n]+)") do
    local plain = heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")
    local anchor, count = plain, 0
    while anchors[anchor] do
      count = count + 1
      anchor = plain .. "-" .. count
    end
    anchors[anchor] = true
  end
  return anchors
end

local function exists(path)
  local file = io.open(path)
  return file and file:close()
end

local function broken_links(pages)
  local broken = {}
  for page in pages:gmatch("[^\n]+") do
    for link in prose_of(page):gmatch("%]%(([^)%s]+)%)") do
      local file, anchor = link:match("^([^#]*)#?(.*)")
      local target = file == "" and page or (page:match("^.*/") or "") .. file
      if not link:find("^%a+:") and not (exists(target) and (anchor == "" or anchors_in(target)[anchor])) then
        table.insert(broken, page .. ": " .. link)
      end
    end
  end
  return broken
end

describe("the manual", function()
  it("has no link to a file or a heading that does not exist", function()
    local pages = shell.run({ "find", "docs", "README.md", "CHANGELOG.md", "examples/README.md", "-name", "*.md" })
    assert.same({}, broken_links(pages))
  end)

  it("would have such a link reported", function()
    local page = files.temp_dir({
      ["a.md"] = "[1](b.md#the-rt-table) [2](b.md#comment) [3](c.md) [4](#absent)",
      ["b.md"] = "# The `rt` table\n```sh\n# comment\n```\n",
    }) .. "/a.md"
    assert.same({ page .. ": b.md#comment", page .. ": c.md", page .. ": #absent" }, broken_links(page))
  end)

  it("lists every page in docs/README.md", function()
    local contents = files.read("docs/README.md")
    for page in shell.run({ "find", "docs", "-name", "*.md", "!", "-name", "README.md" }):gmatch("docs/([^\n]+)") do
      assert.is_truthy(contents:find("](" .. page .. ")", 1, true), page)
    end
  end)

  it("has the tables that their sources give", function()
    local result = shell.try({ "lua5.4", "tools/manual.lua", "--check" })
    assert.is_true(result.ok, result.stderr)
  end)
end)
