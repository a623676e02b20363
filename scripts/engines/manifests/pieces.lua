-- Cuts a long file into pieces that can be parsed one at a time, so that its objects are never all in memory. It cuts
-- between documents, between the values of a JSON stream, and between the items of a List.

local pieces = {}

---@class Piece
---@field first integer
---@field last integer
---@field document? CutDocument if it is a part of one

---A cut within a document is made without parsing it. If a piece does not parse, the document must be read whole.
---@class CutDocument
---@field first integer
---@field last integer
---@field before string what goes around each piece, to make it a List again
---@field after string
---@field is_block? boolean its items are YAML's, with a dash before each
---@field taken? integer how many of its objects the reader has had

local PIECE, LONGEST_TAIL = 128 * 1024, 4096
local MOST_STEPS_TO_ITEMS = 16 -- each key and each value is one
local TOP_LEVEL_KEY = "\n[^%s#-]"

---@param content string
---@param from integer
---@return integer last of the document that goes on at `from`
local function end_of_document(content, from)
  local last = from - 1
  repeat
    last = content:find("\n---", last + 1, true) --[[@as integer]]
  until not last or content:find("^%s", last + 4)
  return last or #content
end

---@param rt Runtime
---@param content string
---@param first integer
---@param limit integer
---@return Piece[] runs of the JSON values from `first` on, up to the bracket that closes their list
---@return integer rest where they end
local function json_runs(rt, content, first, limit)
  local runs, last = {}, rt.json.span(content, first, PIECE)
  while last >= first and last <= limit do
    table.insert(runs, { first = first, last = last })
    first = content:match("^%s*,()", last + 1) or last + 1
    last = rt.json.span(content, first, PIECE)
  end
  return runs, first
end

---@param rt Runtime
---@param content string
---@param brace integer where a JSON map begins
---@return integer? first of the inside of its list `items`
local function start_of_json_items(rt, content, brace)
  local at = brace
  for _ = 1, MOST_STEPS_TO_ITEMS do
    at = rt.json.span(content, at + 1, 0)
    local first = content:match('^"items"%s*:%s*%[()', math.max(at - #'"items"' + 1, 1))
    if first then
      return first
    end
  end
end

---@param content string
---@param document CutDocument
---@return Piece[] runs of the items of a List as kubectl prints it
---@return integer rest where they end
local function block_runs(content, document)
  local head = "\n" .. content:sub(document.first, document.first + PIECE)
  local offset, dash = head:match("\nitems:[ \r]*\n()( *%- )")
  local tail = math.max(document.last - LONGEST_TAIL, document.first)
  local rest = tail + (content:sub(tail, document.last):find(TOP_LEVEL_KEY) or document.last - tail + 1)
  local runs, first = {}, offset and document.first + offset - 2
  while first and first < rest do
    local last = math.min(content:find("\n" .. dash, first + PIECE, true) or rest, rest - 1)
    runs[#runs + 1], first = { first = first, last = last }, last + 1
  end
  return runs, rest
end

---@param rt Runtime
---@param content string
---@param document CutDocument gets its `before` and `after`
---@param runs Piece[]
---@param rest integer
---@return boolean is_list what stands around the runs is a List with no other items
local function wrap(rt, content, document, runs, rest)
  if not runs[2] or (runs[1].first - document.first) + (document.last - rest) > PIECE then
    return false
  end
  local before, after = content:sub(document.first, runs[1].first - 1), content:sub(rest, document.last)
  local shells = rt.yaml.decode(before .. after) or {}
  local shell = #shells == 1 and type(shells[1]) == "table" and shells[1] or {}
  if not tostring(shell.kind):find("List$") or (type(shell.items) == "table" and next(shell.items)) then
    return false
  end
  document.before, document.after = before, after
  return true
end

---@param rt Runtime
---@param content string
---@param first integer
---@param last integer
---@return Piece[]
local function cut_document(rt, content, first, last)
  local document = { first = first, last = last, before = "", after = "" }
  local brace = content:match("^[%s\239\187\191-]*(){", first) -- after a byte order mark or a separator
  local runs, rest, is_cut
  if not brace then
    runs, rest = block_runs(content, document)
    document.is_block, is_cut = true, wrap(rt, content, document, runs, rest)
  elseif rt.json.span(content, brace, 0) < last - PIECE then -- more values follow the first
    runs, rest = json_runs(rt, content, first, last)
    is_cut = rest > last
  else
    runs, rest = json_runs(rt, content, start_of_json_items(rt, content, brace) or last + 1, last)
    is_cut = wrap(rt, content, document, runs, rest)
  end
  for _, run in ipairs(runs) do
    run.document = document
  end
  return is_cut and runs or { { first = first, last = last } }
end

---@param rt Runtime
---@param content string
---@return Piece[] pieces at least one
function pieces.cut(rt, content)
  local all, first = {}, 1
  repeat
    local start, last = first, end_of_document(content, first + PIECE)
    local is_long = last - first > 2 * PIECE
    while is_long and end_of_document(content, start) < last do -- only the last of its documents can be a long one
      start = end_of_document(content, start) + 1
    end
    all[#all + 1] = start > first and { first = first, last = start - 1 } or nil
    for _, piece in ipairs(is_long and cut_document(rt, content, start, last) or { { first = first, last = last } }) do
      table.insert(all, piece)
    end
    first = last + 1
  until first > #content
  return all
end

---@param piece Piece
---@param bytes string those from its `first` to its `last`
---@return string? text to parse; nothing if the cut turns out to be wrong
function pieces.text(piece, bytes)
  local document = piece.document or { before = "", after = "" }
  return not (document.is_block and bytes:find(TOP_LEVEL_KEY)) and document.before .. bytes .. document.after or nil
end

return pieces
