---Git packs that Git itself would never send.
local M = {}

M.TYPES = { commit = 1, tree = 2, blob = 3, ofs_delta = 6, ref_delta = 7 }

---Seven bits to a byte, the lowest first.
---@param number integer
---@return string
function M.number(number)
  local rest = math.floor(number / 128)
  return rest > 0 and string.char(128 + number % 128) .. M.number(rest) or string.char(number)
end

---A zlib stream of one block that is not compressed.
---@param content string under 64 KiB
---@return string
function M.stored(content)
  local low, high = 1, 0
  for index = 1, #content do
    low = (low + content:byte(index)) % 65521
    high = (high + low) % 65521
  end
  return "\120\1\1" .. string.pack("<I2I2", #content, 65535 - #content) .. content .. string.pack(">I2I2", high, low)
end

---@param kind string of `TYPES`
---@param content string
---@param fields? { size?: integer, base?: string } the size to claim, and the bytes that name a delta's base
---@return string
function M.entry(kind, content, fields)
  local size = fields and fields.size or #content
  local header = string.char(128 + M.TYPES[kind] * 16 + size % 16) .. M.number(math.floor(size / 16))
  return header .. (fields and fields.base or "") .. M.stored(content)
end

---@param entries string[]
---@param count? integer the number of objects to claim
---@return string pack with no valid checksum
function M.pack(entries, count)
  return "PACK" .. string.pack(">I4I4", 2, count or #entries) .. table.concat(entries) .. ("\0"):rep(20)
end

---Makes the Git stand-in answer the next fetch with these bytes.
---@param server spec.GitHost
---@param pack string
function M.serve(server, pack)
  local packets = { "0008NAK\n" }
  for at = 1, #pack, 1000 do
    local part = pack:sub(at, at + 999)
    table.insert(packets, ("%04x\1"):format(#part + 5) .. part)
  end
  local hex = (table.concat(packets) .. "0000"):gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end)
  server:fault({ method = "POST", times = 1, body_hex = hex, content_type = "application/x-git-upload-pack-result" })
end

return M
