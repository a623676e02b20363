---A real sshd on the address that pods reach. It has one user, `admin`, who takes one key.
local files = require("spec.support.files")
local process = require("spec.support.process")
local shell = require("spec.support.shell")

---@class spec.Sshd
---@field host string
---@field port string
---@field home string the user's
---@field key string the user's private key
---@field known_hosts string the server's line
---@field private process spec.Process
local Sshd = {}
Sshd.__index = Sshd

---@param passphrase? string
---@return string path of the private key; the public one has `.pub` added
function Sshd.new_key(passphrase)
  local path = files.temp_dir() .. "/key"
  shell.run({ "ssh-keygen", "-q", "-t", "ed25519", "-C", "spec", "-N", passphrase or "", "-f", path })
  return path
end

---From OpenSSH 9.8 sshd starts programs of its own, which an unpacked one would look for in vain under /usr/lib.
---@param program string
---@return string lines of configuration
local function helper_paths(program)
  local lines = {}
  for _, helper in ipairs({ "session", "auth" }) do
    local path = program:gsub("sbin/sshd$", "lib/openssh/sshd-" .. helper)
    lines[#lines + 1] = path ~= program and files.read(path) and ("sshd%spath %s"):format(helper, path) or nil
  end
  return table.concat(lines, "\n")
end

---@return spec.Sshd
function Sshd.start()
  local host, port = os.getenv("DEPLOYER_HOST") or "127.0.0.1", process.free_address():match("%d+$")
  local home, host_key, key = files.temp_dir(), Sshd.new_key(), Sshd.new_key()
  local self = setmetatable({ host = host, port = port, home = home, key = files.read(key) }, Sshd)
  self.known_hosts = ("[%s]:%s %s"):format(host, port, files.read(host_key .. ".pub"))
  -- As root it would need an account and a folder of its own on this machine, so it gets a user that only it knows.
  local users = {
    "LD_PRELOAD=libnss_wrapper.so",
    "NSS_WRAPPER_PASSWD=" .. files.temp_file(("admin:*:1000:1000::%s:/bin/sh\n"):format(home)),
    "NSS_WRAPPER_GROUP=" .. files.temp_file("admin:x:1000:\n"),
  }
  local program = shell.run({ "sh", "-c", 'command -v sshd || echo "$DEPLOYER_CACHE/debian/usr/sbin/sshd"' })
  local config = files.temp_file(table.concat({
    ("ListenAddress %s:%s"):format(host, port),
    "HostKey " .. host_key,
    "AuthorizedKeysFile " .. key .. ".pub",
    "AuthenticationMethods publickey",
    "StrictModes no",
    "PidFile none",
    "SetEnv " .. table.concat(users, " "),
    "Subsystem sftp internal-sftp",
    helper_paths(program),
  }, "\n") .. "\n")
  self.process = process.start(
    shell.words({ "unshare", "--map-user=1000", "--map-group=1000", "env" }, users, { program, "-De", "-f", config })
  )
  self.process:wait_for_log("Server listening")
  return self
end

function Sshd:stop()
  self.process:stop()
end

return Sshd
