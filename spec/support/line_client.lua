---One persistent connection to an HTTP server, for specs that ask it often.
local cjson = require("cjson") -- a whole body is one string here, on which dkjson is slow
local files = require("spec.support.files")
local shell = require("spec.support.shell")

---@param url string
---@param ca_file? string for HTTPS
---@return fun(request: table): table send takes `method`, `path`, `headers` and `body`, and raises if there is no reply
---@return fun() disconnect
return function(url, ca_file)
  local path = files.temp_dir() .. "/replies"
  shell.run({ "mkfifo", path })
  local command = shell.command_line({ "python3", "spec/support/line_client.py", url, ca_file })
  local requests = assert(io.popen(("exec %s >%s"):format(command, shell.quote(path)), "w"))
  local replies = assert(io.open(path))
  local function send(request)
    requests:write(cjson.encode(request), "\n"):flush()
    local reply = cjson.decode(replies:read("l"))
    assert(not reply.error, reply.error)
    return reply
  end
  return send, function()
    requests:close()
    replies:close()
  end
end
